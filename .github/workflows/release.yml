name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  build:
    strategy:
      matrix:
        include:
          - { runner: ubuntu-24.04, target: x86_64-unknown-linux-gnu }
          - { runner: ubuntu-24.04-arm, target: aarch64-unknown-linux-gnu }
          - { runner: macos-15, target: x86_64-apple-darwin }
          - { runner: macos-15, target: aarch64-apple-darwin }
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      # On Linux this builds in a manylinux container, so the binary runs on older systems too.
      - uses: PyO3/maturin-action@v1
        with:
          target: ${{ matrix.target }}
          rust-toolchain: "1.95"
          manylinux: "2_28"
          args: --release --features mongodb --out wheels
      - name: Pack the wheel's binary on its own
        env:
          TARGET: ${{ matrix.target }}
        run: |
          mkdir dist pack
          cp wheels/*.whl dist/
          unzip -j wheels/*.whl '*/scripts/sparsedb' -d pack
          chmod +x pack/sparsedb
          cp README.md LICENSE-MIT LICENSE-APACHE pack/
          tar -czf "dist/sparsedb-$GITHUB_REF_NAME-$TARGET.tar.gz" -C pack .
      - name: Run the demo
        if: matrix.target != 'x86_64-apple-darwin'
        run: pack/sparsedb demo
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: dist/*

  publish:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          sha256sum sparsedb-* > SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --generate-notes --verify-tag sparsedb-* SHA256SUMS
