name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    container:
      image: debian:12
      # The fault lab makes network namespaces.
      options: --privileged --init
    steps:
      - name: Install git, without which the checkout is no repository
        run: apt-get -qq update && apt-get -qq install -y --no-install-recommends ca-certificates git
      - uses: actions/checkout@v4
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE" && .ci/run

  kubernetes:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - run: sudo apt-get -qq update && sudo apt-get -qq install -y python3-jsonschema
      - run: scripts/ci/build-test-images >>"$GITHUB_ENV"
      - name: Start three nodes
        run: |
          kind create cluster --wait 3m --config - <<'YAML'
          kind: Cluster
          apiVersion: kind.x-k8s.io/v1alpha4
          nodes: [{role: control-plane}, {role: worker}, {role: worker}, {role: worker}]
          YAML
          kind load docker-image "$CPU_IMAGE" "${CPU_IMAGE%:*}:$CPU_NEXT_TAG" "$GENERIC_IMAGE" "$NCCL_2_26_IMAGE"
      - run: scripts/ci/test-kubernetes kubectl --context kind-kind

  plan:
    if: github.ref_type == 'tag'
    runs-on: ubuntu-24.04
    outputs:
      images: ${{ steps.list.outputs.images }}
    steps:
      - uses: actions/checkout@v4
      - name: The tag is VERSION
        run: test "$GITHUB_REF_NAME" = "v$(cat VERSION)"
      - id: list
        working-directory: machine-types
        run: |
          images=$(jq -cn '[inputs | {type: (input_filename | rtrimstr(".json") | ltrimstr("./")),
            runner: (if .architecture == "arm64" then "ubuntu-24.04-arm" else "ubuntu-24.04" end)}]' ./*.json)
          echo "images=$images" >>"$GITHUB_OUTPUT"

  publish:
    needs: [plan, test, kubernetes]
    strategy:
      fail-fast: false
      matrix:
        include: ${{ fromJSON(needs.plan.outputs.images) }}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 90
    permissions:
      contents: read
      packages: write
    env:
      TYPE: ${{ matrix.type }}
    steps:
      - uses: actions/checkout@v4
      - name: Make room for a vendor's base image
        run: sudo rm -rf /usr/local/lib/android /usr/share/dotnet /opt/hostedtoolcache
      - run: echo "IMAGE=ghcr.io/${GITHUB_REPOSITORY_OWNER,,}/nccl-diag-$TYPE:$GITHUB_REF_NAME" >>"$GITHUB_ENV"
      - run: scripts/build-image "$TYPE" && scripts/ci/check-image "$IMAGE"
      - run: docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN" && docker push "$IMAGE"
        env:
          TOKEN: ${{ github.token }}
