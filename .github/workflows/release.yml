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
          # Linux builds in a container, which for glibc is an old one so that the binary loads widely.
          - { platform: linux-x64-gnu, runner: ubuntu-24.04, image: 'node:20-bullseye' }
          - { platform: linux-arm64-gnu, runner: ubuntu-24.04-arm, image: 'node:20-bullseye' }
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
            if command -v apk; then apk add build-base curl; fi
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
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: 22
      - uses: actions/download-artifact@v4
        with:
          path: binaries
          merge-multiple: true
      - run: test "v$(node -p "require('./package.json').version")" = "$GITHUB_REF_NAME"
      - run: rustup update stable && npm run build
      - name: Make the platform packages
        run: |
          for addon in node sql; do
            options="--config-path native/$addon/napi.json --npm-dir npm/$addon"
            npx napi create-npm-dirs $options
            npx napi artifacts $options --output-dir binaries
          done
          for package in npm/*/*/; do cp LICENSE "$package"; done
          # Only the core's packages become dependencies. A clone does not name them, because it
          # must install before they are published.
          npx napi pre-publish --config-path native/node/napi.json --npm-dir npm/node \
            --tag-style npm --no-gh-release --skip-optional-publish
          npm pkg set 'files[]=!dist/binding/*.node'
      - env:
          NPM_TOKEN: ${{ secrets.NPM_TOKEN }}
        run: |
          registry=$(npm config get registry)
          npm config set "${registry#*:}:_authToken" "$NPM_TOKEN"
          for package in npm/*/*/; do npm publish "./$package"; done
          npm publish
