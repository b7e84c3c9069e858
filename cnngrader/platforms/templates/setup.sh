#!/usr/bin/env bash
# Gradescope runs this once, as root, to build the image.
set -euo pipefail
umask 022
prefix=/opt/cnngrader

export DEBIAN_FRONTEND=noninteractive
apt-get update
apt-get install -y --no-install-recommends ca-certificates git libseccomp2 python3-pip

# Ubuntu 22.04's Python is too old for Keras, so a newer one comes from conda-forge.
python3 -m pip install --target "$prefix/installer" "py-rattler==0.30.*"
PYTHONPATH="$prefix/installer" python3 - "$prefix/python" <<'PYTHON'
import asyncio
import sys

import rattler


async def install():
    wanted, system = ["python 3.14.* *_cp314", "pip"], rattler.VirtualPackage.detect()
    packages = await rattler.solve(["conda-forge"], wanted, virtual_packages=system)
    await rattler.install(packages, sys.argv[1], show_progress=False)


asyncio.run(install())
PYTHON
rm -r "$prefix/installer"

cd /autograder/source/bundle
"$prefix/python/bin/python" -I -m pip install --no-cache-dir --requirement requirements.txt
"$prefix/python/bin/python" -I -c "import keras"  # better to fail now than for every student
mkdir -p "$prefix/home"
chmod go= "$prefix/home" /autograder/source
CNNGRADER_HOME="$prefix/home" "$prefix/python/bin/python" -I -m cnngrader.platforms fetch --bundle="$PWD"
