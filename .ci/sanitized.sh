#!/usr/bin/env bash
# Runs build/'s program and tests on the libddx in build-sanitize/.
set -euo pipefail
cd "$(dirname "$0")/.."
wrappers=$(mktemp -d)
trap 'rm -rf "$wrappers"' EXIT
# Left to itself, a preloaded ASan starts inside the first malloc. That is under glibc's locale lock,
# in a library that HDF5 brings along, and the program then hangs as it exits.
g++ -x c -shared -fPIC -Wl,-z,initfirst -o "$wrappers/start.so" - \
  <<<'void __asan_init(void); __attribute__((constructor)) void start(void) { __asan_init(); }'
preload="$(g++ -print-file-name=libasan.so) $wrappers/start.so"
for program in ddx ddx_tests; do
  printf '#!/usr/bin/env bash\nLD_PRELOAD=%q LD_LIBRARY_PATH=%q exec %q "$@"\n' \
    "$preload" "$PWD/build-sanitize/lib" "$PWD/build/bin/$program" >"$wrappers/$program"
  chmod +x "$wrappers/$program"
done
export PATH=$wrappers:$PATH DDX=$wrappers/ddx DDX_PYTHON=${DDX_PYTHON:-python3} DDX_SANITIZED=1 \
  OMP_WAIT_POLICY=passive ASAN_OPTIONS=allocator_may_return_null=1
LD_LIBRARY_PATH=$PWD/build-sanitize/lib ldd build/bin/ddx | grep libasan >/dev/null

# HDF5 1.10 leaks each damaged object header that it refuses, so one test has no check for leaks.
export DAMAGED='a checkpoint with any byte changed*'
xargs -d '\n' -n 1 -P "$(nproc)" sh -c <<'COMMANDS'
ddx verify --device cpu
ddx_tests "~$DAMAGED" "~[.]"
ASAN_OPTIONS=$ASAN_OPTIONS:detect_leaks=0 ddx_tests "$DAMAGED"
"$DDX_PYTHON" -B tests/tools/cli/test_data.py
"$DDX_PYTHON" -B tests/tools/cli/test_trained.py Tables Text
COMMANDS
