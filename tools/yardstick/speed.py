"""Compares ddx with PyTorch and OpenBLAS. Run it on an idle machine, with a Python that has torch.

The programs take turns, with the same number of threads, and each ratio is of medians.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
STEPS = {"mlp": 1000, "cnn": 100, "gpt": 50, "texture": 1000, "gpt2": 15}
TEXTURE_PARAMETERS, GPT2_PARAMETERS = 146303, 124439808
SHAPES = [
    (1024, 1024, 1024),
    (2048, 2048, 2048),
    (768, 512, 128),
    (128, 256, 784),
    (256, 3072, 768),
]

# Makes glibc keep freed memory, which spares PyTorch a page fault for every 4 KB of every tensor.
KEEP_MEMORY = {
    "MALLOC_TRIM_THRESHOLD_": "8000000000",
    "MALLOC_MMAP_THRESHOLD_": "4000000000",
    "MALLOC_TOP_PAD_": "268435456",
}


def run(command: list[object], env: dict[str, str]) -> dict[str, Any]:
    """The JSON that a command prints, with its peak resident memory added as "mb"."""
    words = [str(word) for word in command]
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as errors:
        process = subprocess.Popen(words, stdout=out, stderr=errors, env=os.environ | env)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        out.seek(0)
        errors.seek(0)
        if process.returncode != 0:
            sys.exit(f"{' '.join(words)} failed:\n{errors.read()}")
        return {**json.load(out), "mb": usage.ru_maxrss * 1024 / 1e6}


def rival(*words: object, tuned: bool = True) -> dict[str, Any]:
    return run([sys.executable, HERE / "rivals.py", *words], KEEP_MEMORY if tuned else {})


def compare_training(ddx: Path, name: str, rounds: int, model: list[object], device: str) -> None:
    ours, theirs = [], []
    for _ in range(rounds):
        with tempfile.TemporaryDirectory() as out:
            flags = ["--steps", STEPS[name], "--out", out, "--device", device, "--json"]
            ours.append(run([ddx, "train", *model, *flags], {}))
            parameters = json.loads(Path(out, "run.json").read_text())["parameters"]
        if name == "texture" and parameters != TEXTURE_PARAMETERS:
            sys.exit("PyTorch's texture is for an RGB image of 512 x 512, and this is not one")
        if name == "gpt2" and parameters != GPT2_PARAMETERS:
            sys.exit("--gpt2 must name the model of 124M parameters")
        # All of gpt but wte has a fixed size.
        vocabulary = {"gpt": (parameters - 801536) // 128, "gpt2": 50257}.get(name, 0)
        theirs.append(rival(name, STEPS[name], vocabulary))
    # Keeping freed memory costs memory, so PyTorch is credited with the smaller of both ways.
    plain = rival(name, min(20, STEPS[name]), vocabulary, tuned=False)
    their_mb = min(r["mb"] for r in [*theirs, plain])
    our_mb = max(r["mb"] for r in ours)
    our_ms = statistics.median(r["step_ms"] for r in ours)
    their_ms = statistics.median(r["ms"] for r in theirs)
    print(
        f"{name}: ddx {our_ms:.2f} ms, PyTorch {their_ms:.2f} ms, "
        f"{their_ms / our_ms:.2f}x as fast; "
        f"{our_mb:.0f} MB against {their_mb:.0f} MB, {our_mb / their_mb:.2f} of the memory",
        flush=True,
    )


def compare_matmul(ddx: Path, rounds: int) -> None:
    ratios = []
    for m, n, k in SHAPES:
        times: dict[str, list[float]] = {"ddx": [], "OpenBLAS": [], "PyTorch": []}
        for _ in range(rounds):
            flags = ["--shape", f"{m}x{n}x{k}", "--stage", "local", "--device", "cpu", "--json"]
            times["ddx"].append(run([ddx, "bench", "matmul", *flags], {})["rows"][0]["ms"])
            times["OpenBLAS"].append(rival("openblas", m, n, k)["ms"])
            times["PyTorch"].append(rival("pytorch", m, n, k)["ms"])
        rate = {who: 2e-6 * m * n * k / statistics.median(ms) for who, ms in times.items()}
        ratios.append(rate["ddx"] / max(rate["OpenBLAS"], rate["PyTorch"]))
        rates = ", ".join(f"{who} {gflops:.0f}" for who, gflops in rate.items())
        print(f"matmul {m}x{n}x{k}: {rates} GFLOP/s, {ratios[-1]:.2f}x the faster", flush=True)
    print(f"matmul: {statistics.geometric_mean(ratios):.2f}x, geometric mean")


def compare_attention(ddx: Path, rounds: int) -> None:
    shape = (2, 8, 2048, 64)
    flags = ["--shape", "x".join(map(str, shape)), "--stage", "tensor", "--device", "cuda"]
    ours, theirs = [], []
    for _ in range(rounds):
        ours.append(run([ddx, "bench", "attention", *flags, "--json"], {})["rows"][0]["ms"])
        theirs.append(rival("attention", *shape)["ms"])
    share = statistics.median(theirs) / statistics.median(ours)
    print(f"attention {shape}: {share:.2f}x as fast as PyTorch's fused kernel")


def model_flags(name: str, args: argparse.Namespace) -> list[object]:
    given = {"gpt": args.text, "gpt2": args.text, "texture": args.image}.get(name)
    data: list[object] = ["--data", given] if given else []
    if name != "gpt2":
        return [name, *data]
    # PyTorch's side has no dropout. Scoring would take far longer than the steps.
    sizes: list[object] = ["--batch", 4, "--context", 64, "--dropout", 0, "--no-eval"]
    return ["gpt", "--init", args.gpt2, *sizes, *data]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "what", nargs="*", help="a model, and matmul (cpu) or attention (cuda); default: all"
    )
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--ddx", type=Path, default=HERE.parents[1] / "build/bin/ddx")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--text", type=Path, help="for gpt (default: its own)")
    parser.add_argument("--image", type=Path, help="for texture: RGB, 512 x 512 (default: its own)")
    parser.add_argument(
        "--gpt2", type=Path, help="GPT-2 124M's folder, without which it is left out"
    )
    args = parser.parse_args()
    models = [name for name in STEPS if name != "gpt2" or args.gpt2]
    everything = [*models, "matmul" if args.device == "cpu" else "attention"]
    os.environ["YARDSTICK_DEVICE"] = args.device
    if unknown := set(args.what) - set(everything):
        parser.error(f"cannot compare {', '.join(unknown)}")
    for variable in ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        os.environ[variable] = str(args.threads)
    for what in args.what or everything:
        if what == "matmul":
            compare_matmul(args.ddx, args.rounds)
        elif what == "attention":
            compare_attention(args.ddx, args.rounds)
        else:
            compare_training(args.ddx, what, args.rounds, model_flags(what, args), args.device)


if __name__ == "__main__":
    main()
