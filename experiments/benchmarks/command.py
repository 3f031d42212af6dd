"""The command's first run, with no compiled programs kept, beside its second.

python experiments/benchmarks/command.py [STUDY] [--set KEY=VALUE ...]
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time

REPEATS = 3


def two_runs(arguments):
    """Seconds for each, in new processes that share one new cache folder."""
    with tempfile.TemporaryDirectory() as folder:
        variables = {name: value for name, value in os.environ.items() if "COMPILATION_CACHE" not in name}
        variables["XDG_CACHE_HOME"] = folder
        variables["MPLCONFIGDIR"] = matplotlibs_folder()  # so that the first run does not index the fonts
        for name in ("first", "second"):
            command = [
                sys.executable,
                "-m",
                "jaxbandits",
                "run",
                *arguments,
                "--quiet",
                f"--out={folder}/{name}",
            ]
            start = time.perf_counter()
            subprocess.run(command, env=variables, check=True, stdout=subprocess.DEVNULL)
            yield time.perf_counter() - start


def matplotlibs_folder():
    import matplotlib.font_manager

    return matplotlib.get_cachedir()


if __name__ == "__main__":
    pairs = [list(two_runs(sys.argv[1:] or ["gambler"])) for _ in range(REPEATS)]
    first, second = map(statistics.median, zip(*pairs, strict=True))
    print(f"first run {first:.2f} s, second {second:.2f} s, ratio {second / first:.2f}; medians of {REPEATS}")
