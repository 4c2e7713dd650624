"""ddx.train and ddx.bench give what the program's --json does."""

import contextlib
import io
import json
import subprocess

import ddx
import numpy as np
from ddx._program import PROGRAM
from support import Case


class Program(Case):
    def setUp(self):
        self.here = self.folder()
        self.table = self.here / "a table.csv"
        rows = np.random.default_rng(0).integers(0, 9, (60, 2))
        self.table.write_text("a,b,label\n" + "".join(f"{a},{b},{int(a > b)}\n" for a, b in rows))

    def quietly(self, function, *args, **flags):
        with contextlib.redirect_stderr(io.StringIO()):
            return function(*args, **flags)

    def json(self, *words):
        done = subprocess.run([PROGRAM, *words, "--json"], capture_output=True, check=True)
        return json.loads(done.stdout)

    def test_train(self):
        flags = {"data": self.table, "steps": 5, "seed": 3, "threads": 1, "device": "cpu"}
        words = [f"--{name}={value}" for name, value in flags.items()]
        words += ["--weight-decay=0.5", "--stage=matmul=blocked", f"--out={self.here / 'b'}"]
        theirs = self.json("train", "mlp", *words)
        flags |= {"weight_decay": 0.5, "stage": {"matmul": "blocked"}, "no_eval": False}
        ours = self.quietly(ddx.train, "mlp", out=self.here / "a", **flags)
        self.assertEqual(list(ours), list(theirs))
        for key in ("steps", "train_loss", "val_loss", "val_accuracy", "weights_sha256"):
            self.assertEqual(ours[key], theirs[key])

    def test_train_takes_this_processs_settings(self):
        self.addCleanup(ddx.reset_stages)
        ddx.set_stage("matmul", "reordered")
        ddx.manual_seed(11)
        self.quietly(ddx.train, "mlp", data=self.table, steps=1, device="cpu", out=self.here / "a")
        run = json.loads((self.here / "a/run.json").read_text())
        self.assertEqual((run["stages"]["matmul"], run["seed"]), ("reordered", 11))

    def test_a_negative_seed_reaches_the_program_as_one_that_it_takes(self):
        ddx.manual_seed(-1)
        self.addCleanup(ddx.manual_seed, 0)
        self.quietly(ddx.train, "mlp", data=self.table, steps=1, device="cpu", out=self.here / "a")
        self.assertEqual(json.loads((self.here / "a/run.json").read_text())["seed"], 2**63 - 1)

    def test_a_pair_of_sizes_is_one_flag(self):
        flags = {"image_size": (1, 2), "steps": 1, "device": "cpu", "out": self.here / "a"}
        self.quietly(ddx.train, "mlp", data=self.table, **flags)
        run = json.loads((self.here / "a/run.json").read_text())
        self.assertEqual(run["flags"]["image-size"], ["1x2"])

    def test_bench(self):
        if not ddx.is_available("sim"):
            self.skipTest("only the simulator's figures repeat")
        ours = self.quietly(
            ddx.bench, "transpose", shape=(32, 32), device="sim", stage=["naive", "padded"]
        )
        words = ["--shape=32x32", "--device=sim", "--stage=naive", "--stage=padded"]
        self.assertEqual(ours, self.json("bench", "transpose", *words))
        self.assertEqual([row["correct"] for row in ours["rows"]], [True, True])

    def test_errors(self):
        with self.assertRaisesRegex(ValueError, "^there is no flag --stepz=5$"):
            ddx.train("mlp", stepz=5)
        with self.assertRaisesRegex(ValueError, "no name"):
            ddx.train("--help")
        with self.assertRaisesRegex(ddx.Error, "absent.csv"):
            self.quietly(ddx.train, "mlp", data=self.here / "absent.csv", out=self.here / "a")

    def test_ctrl_c_saves_the_run(self):
        run = self.here / "a"
        printed = self.script(f"""
            import ddx, io, os, signal, sys, threading, time
            signal.signal(signal.SIGINT, signal.default_int_handler)
            def interrupt():
                while not os.path.exists("{run}/checkpoint.h5"):
                    time.sleep(0.01)
                os.kill(os.getpid(), signal.SIGINT)
            threading.Thread(target=interrupt, daemon=True).start()
            sys.stderr = io.StringIO()
            try:
                ddx.train("mlp", data="{self.table}", out="{run}", steps=10**8, width=4,
                          checkpoint_every=5, device="cpu")
            except KeyboardInterrupt:
                print(sys.stderr.getvalue())
        """)
        self.assertIn("--resume", printed)
        self.assertEqual(json.loads((run / "run.json").read_text())["status"], "interrupted")
