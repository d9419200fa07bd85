#!/usr/bin/env bash
# Installs the committed project from a wheel and from a git URL, and prices the Asian outside the checkout.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
export NABLAJIT_CACHE_DIR="$work/cache"

python3 -m venv environment
pip="environment/bin/python -m pip --quiet"
git clone --quiet "$checkout" clone
$pip wheel --no-deps --wheel-dir wheels ./clone
cp clone/examples/asian.py .

for source in wheels/nablajit-*.whl "git+file://$checkout"; do
  $pip install "$source"
  # pyproject.toml lists the folders by name, so a new one is easily left out.
  diff --recursive --exclude __pycache__ clone/nablajit environment/lib/*/site-packages/nablajit
  environment/bin/python asian.py
  $pip uninstall --yes nablajit
done
