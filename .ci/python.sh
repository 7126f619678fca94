# shellcheck shell=bash
# Sourced by the checks that drive the built binary from Python. It puts the binary and the pinned
# tools on PATH, and leaves AWS clients nothing but dummy keys to find.
python3 -m venv target/ci/python
target/ci/python/bin/pip install --quiet --disable-pip-version-check -r .ci/python-requirements.txt

unset "${!AWS_@}"
export AWS_ACCESS_KEY_ID=local AWS_SECRET_ACCESS_KEY=local AWS_DEFAULT_REGION=us-east-1
export AWS_EC2_METADATA_DISABLED=true AWS_CONFIG_FILE=/dev/null AWS_SHARED_CREDENTIALS_FILE=/dev/null
export PATH=$PWD/target/debug:$PWD/target/ci/python/bin:$PATH PYTHONPATH=$PWD/python
export RUFF_NO_CACHE=true MYPY_CACHE_DIR=target/ci/mypy PYTEST_ADDOPTS="--quiet -p no:cacheprovider"
