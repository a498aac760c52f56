# What the scripts that install their own tools share. Source it.
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
cache=${XDG_CACHE_HOME:-$HOME/.cache}/rs-detector

fail() {
    echo "$*" >&2
    exit 1
}

apt_install() {
    local sudo=()
    command -v apt-get >/dev/null || return 1
    [ "$(id -u)" = 0 ] || sudo=(sudo -n)
    ${sudo[@]+"${sudo[@]}"} sh -c 'apt-get update -qq &&
        DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@"' sh "$@" >&2
}
