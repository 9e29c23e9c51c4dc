# Builds both addons for every platform. For a tag it then publishes them, and the main package last.
name: release

on:
  push:
    tags: ['v*']
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    strategy:
      fail-fast: false
      matrix:
        include:
          # Linux builds in a container. AlmaLinux 8 has glibc 2.28, the oldest that Node 20 runs on.
          - { platform: linux-x64-gnu, runner: ubuntu-24.04, image: 'almalinux:8' }
          - { platform: linux-arm64-gnu, runner: ubuntu-24.04-arm, image: 'almalinux:8' }
          - { platform: linux-x64-musl, runner: ubuntu-24.04, image: 'node:20-alpine' }
          - { platform: linux-arm64-musl, runner: ubuntu-24.04-arm, image: 'node:20-alpine' }
          - { platform: darwin-x64, runner: macos-15-intel }
          - { platform: darwin-arm64, runner: macos-15 }
          - { platform: win32-x64-msvc, runner: windows-2022 }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 120
    env:
      BUILD: npm run build:sql && npm run test:package
      IMAGE: ${{ matrix.image }}
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - if: ${{ !matrix.image }}
        uses: actions/setup-node@v4
        with:
          node-version: 20
      - if: ${{ !matrix.image }}
        run: rustup update stable && sh -c "$BUILD"
      - if: ${{ matrix.image }}
        run: |
          docker run --rm --env BUILD --volume "$PWD:/src" --workdir /src "$IMAGE" sh -ec '
            if command -v apk; then apk add build-base curl; else dnf -y module install nodejs:20 && dnf -y install gcc; fi
            curl --proto =https --fail --silent --show-error https://sh.rustup.rs | sh -s -- -y --profile minimal
            . ~/.cargo/env
            sh -c "$BUILD"'
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.platform }}
          path: dist/binding/*.${{ matrix.platform }}.node
          if-no-files-found: error

  publish:
    if: startsWith(github.ref, 'refs/tags/')
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: read
      # npm's trusted publishing takes this run's identity in place of a token.
      id-token: write
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          # Its npm is new enough for trusted publishing, which needs 11.5.1.
          node-version: 24
      - uses: actions/download-artifact@v4
        with:
          path: binaries
          merge-multiple: true
      - run: test "v$(node -p "require('./package.json').version")" = "$GITHUB_REF_NAME"
      - run: rustup update stable && npm run build
      - run: node scripts/publish.mjs binaries
