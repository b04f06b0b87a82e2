# shellcheck shell=bash
# Shared by the image scripts. They run from the repository's root.

refuse() {
  echo "${0##*/}: $*" >&2
  exit 2
}

# overlay_value TYPE KEY: newName, newTag or digest, without quotes. Empty if it is absent.
overlay_value() {
  sed -nE "s/^[ -]*$2: *[\"']?([^\"' \r]+).*/\1/p" "k8s/overlays/$1/kustomization.yaml"
}

# Sets ENGINE, unless the user has.
choose_engine() {
  if [[ -z ${ENGINE:-} ]]; then
    ENGINE=buildah
    if docker info >/dev/null 2>&1; then ENGINE=docker; fi
  fi
  [[ $ENGINE == docker || $ENGINE == buildah ]] || refuse "ENGINE must be docker or buildah"
  command -v "$ENGINE" >/dev/null || refuse "found neither a running Docker engine nor Buildah"
}

build_with_engine() {
  if [[ $ENGINE == docker ]]; then
    docker build "$@" . >&2
  else
    # A chroot needs no container runtime, so it also works inside a container.
    buildah bud --isolation "${BUILDAH_ISOLATION:-chroot}" --layers "$@" . >&2
  fi
}
