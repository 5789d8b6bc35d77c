# Sourced by the other scripts. It makes .venv if needed, and leaves $python pointing into it.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
python=$root/.venv/bin/python
export PYTHONPATH=$root/MCUncertainty:$root/MMEFSegmentation:$root:$root/Testing

# install [EXTRA]: the engine, editable, whenever pyproject.toml has changed.
install() {
    local stamp=$root/.venv/installed-${1:-engine}
    cmp -s "$root/pyproject.toml" "$stamp" && return
    [ -x "$python" ] || "${PYTHON:-python3}" -m venv "$root/.venv"
    echo "Installing into .venv. The first time, this takes a few minutes." >&2
    "$python" -m pip install --quiet --constraint "$root/scripts/constraints.txt" \
        --editable "$root${1:+[$1]}"
    cp "$root/pyproject.toml" "$stamp"
}

# The test host draws with Mesa's software OpenGL and with Qt, neither of which needs a screen.
install_rendering_libraries() {
    local packages=(libegl1 libegl-mesa0 libgl1 libgl1-mesa-dri libopengl0 libglib2.0-0
        libxkbcommon0 libdbus-1-3 libfontconfig1 fonts-dejavu-core)
    command -v apt-get >/dev/null || return 0
    local plan
    plan=$(apt-get install --simulate --no-upgrade "${packages[@]}" 2>&1) &&
        [[ $plan != *$'\nInst '* ]] && return
    if [ "$(id -u)" != 0 ]; then
        echo "The tests need system libraries. Run: sudo apt-get install ${packages[*]}" >&2
        exit 1
    fi
    apt-get update --quiet=2
    DEBIAN_FRONTEND=noninteractive apt-get install --quiet=2 --no-upgrade "${packages[@]}"
}
