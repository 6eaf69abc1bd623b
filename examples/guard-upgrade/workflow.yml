# Copy to .github/workflows/agents.yml.
name: Agents

on:
  pull_request:
  schedule:
    - cron: "41 4 * * *"

permissions:
  contents: read

jobs:
  agents:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      # Your own pins, which include Ray, pytest and rllib-compat.
      - run: pip install -r requirements.txt
      - name: Grade the Ray that we use
        run: pytest test_agents.py --rllib-output=reports
      - name: Grade the newest Ray
        if: github.event_name == 'schedule'
        run: pytest test_agents.py --rllib-target=latest --rllib-output=reports/latest
      - name: Show the matrix
        if: ${{ !cancelled() }}
        run: find reports -name matrix.md -exec cat {} + >> "$GITHUB_STEP_SUMMARY"
