# Sourced. `private_apt_setup ARCH SUITE...` fetches package lists of our own into a new folder, $apt_state,
# and `private_apt TOOL ARGS...` runs apt-get or apt-cache on them. The machine's sources and lists stay as they are.

# The machine's mirror for a suite, or else its mirror for bookworm, which also holds the backports.
mirror_for() {
    local suite uri
    for suite in "$1" bookworm; do
        uri=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' "Release: $suite" | sed -n 1p)
        [[ -z $uri ]] || { echo "$uri"; return; }
    done
    echo "the machine's apt sources name no mirror of Debian 12" >&2
    return 1
}

private_apt_setup() {
    local suite mirror
    apt_arch=$1
    shift
    apt_state=$(mktemp -d)
    trap 'rm -rf "$apt_state"' EXIT
    mkdir -p "$apt_state"/{lists/partial,archives/partial,no-parts}
    for suite; do
        mirror=$(mirror_for "$suite")
        echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $suite main"
    done >"$apt_state/sources.list"
    private_apt apt-get -qq update --error-on=any
}

private_apt() {
    "$1" -o Dir::State::Lists="$apt_state/lists" -o Dir::Cache="$apt_state" \
        -o Dir::Etc::SourceList="$apt_state/sources.list" -o Dir::Etc::SourceParts="$apt_state/no-parts" \
        -o APT::Architecture="$apt_arch" -o APT::Architectures="$apt_arch" \
        -o APT::Sandbox::User="$(id -un)" "${@:2}"
}
