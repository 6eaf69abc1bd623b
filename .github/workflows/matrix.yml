name: Matrix

on:
  schedule:
    - cron: "23 3 * * *"
  workflow_dispatch:

permissions:
  contents: read

concurrency: matrix

env:
  RLLIB_COMPAT_CACHE_GB: "10"  # Some jobs go through every stack, and a runner's disk is small.

jobs:
  plan:
    runs-on: ubuntu-latest
    timeout-minutes: 15
    outputs:
      stacks: ${{ steps.plan.outputs.stacks }}
      targets: ${{ steps.plan.outputs.targets }}
      migration_targets: ${{ steps.plan.outputs.migration_targets }}
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: ./.github/actions/nox
      - id: plan
        run: nox -s schedule -- plan

  stack:
    needs: plan
    runs-on: ubuntu-latest
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        stack: ${{ fromJSON(needs.plan.outputs.stacks) }}
    env:
      STACK: ${{ matrix.stack }}
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: ./.github/actions/nox
      - run: nox -s make_checkpoints -- --stack "$STACK" -o reports/remade
      - run: nox -s compat_tests -- --rllib-fixtures=reports/remade --rllib-output=reports/shard
      - uses: actions/upload-artifact@v6
        if: ${{ !cancelled() }}
        with:
          name: stack-${{ matrix.stack }}
          path: reports/shard

  target:
    needs: plan
    runs-on: ubuntu-latest
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        target: ${{ fromJSON(needs.plan.outputs.targets) }}
    env:
      TARGET: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: ./.github/actions/nox
      - run: nox -s compat_tests -- --rllib-target="$TARGET" --rllib-output=reports/shard
      - uses: actions/upload-artifact@v6
        if: ${{ !cancelled() }}
        with:
          name: target-${{ matrix.target }}
          path: reports/shard

  migrated:
    needs: plan
    runs-on: ubuntu-latest
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        target: ${{ fromJSON(needs.plan.outputs.migration_targets) }}
    env:
      TARGET: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: ./.github/actions/nox
      - run: nox -s schedule -- migrate "$TARGET" -o reports/shard
      - uses: actions/upload-artifact@v6
        if: ${{ !cancelled() }}
        with:
          name: migrated-${{ matrix.target }}
          path: reports/shard

  latest:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: ./.github/actions/nox
      - run: nox -s compat_latest -- --rllib-output=reports/shard
      - uses: actions/upload-artifact@v6
        if: ${{ !cancelled() }}
        with:
          name: latest
          path: reports/shard

  real-envs:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: ./.github/actions/nox
      - run: nox -s real_envs -- -o reports/shard
      - uses: actions/upload-artifact@v6
        if: ${{ !cancelled() }}
        with:
          name: real-envs
          path: reports/shard

  slow-tests:
    runs-on: ubuntu-latest
    timeout-minutes: 120
    strategy:
      fail-fast: false
      matrix:
        session: [advice, cluster, recording, scripts, targets]
    env:
      SESSION: ${{ matrix.session }}
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: ./.github/actions/nox
      - run: nox -s "$SESSION"

  sweep:
    runs-on: ubuntu-latest
    timeout-minutes: 240
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: ./.github/actions/nox
      - run: nox -s sweep -- --seed "$GITHUB_RUN_NUMBER"
      - uses: actions/upload-artifact@v6
        if: ${{ failure() }}
        with:
          name: sweep
          path: reports/sweep

  new-release:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: ./.github/actions/nox
      - run: nox -s schedule -- propose -o reports/proposal
      - uses: actions/upload-artifact@v6
        if: ${{ !cancelled() }}
        with:
          name: proposal
          path: reports/proposal
          if-no-files-found: ignore

  merge:
    needs: [stack, target, migrated, latest, real-envs]
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: ./.github/actions/nox
      - uses: actions/download-artifact@v7
        with:
          path: reports/shards
      - name: Fetch the last run's results
        uses: actions/cache/restore@v5
        with:
          path: reports/results.json
          key: results-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: results-
      - run: nox -s schedule -- merge reports/shards --previous reports/results.json -o reports
      - uses: actions/cache/save@v5
        if: ${{ !cancelled() }}
        with:
          path: reports/results.json
          key: results-${{ github.run_id }}-${{ github.run_attempt }}
      - uses: actions/upload-artifact@v6
        if: ${{ !cancelled() }}
        with:
          name: matrix
          path: |
            reports/results.json
            reports/matrix.*
