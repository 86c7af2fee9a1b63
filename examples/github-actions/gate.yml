# Copy to .github/workflows/, and point `uses` at the repository and commit that you take Seatrial from.
name: Agent gate

on:
  pull_request:
  merge_group:

permissions:
  contents: read

concurrency:
  group: agent-gate-${{ github.ref }}
  cancel-in-progress: true

jobs:
  gate:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      # An agent in your own code needs its packages: install them here.
      - uses: OWNER/seatrial@COMMIT
        with:
          arguments: |
            --max-cost=5
        env:
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
