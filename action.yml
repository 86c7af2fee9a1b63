name: Seatrial gate
description: Compare an LLM agent with the pull request's base, and fail the job if it is worse.
branding: {icon: anchor, color: blue}

inputs:
  command:
    description: gate, or one of test, redteam, soak, eval and promote.
    default: gate
  config:
    description: The project file.
    default: seatrial.yaml
  baseline:
    description: For the gate, a project file, git:REF, a version id or `live`. By default the pull request's base.
  arguments:
    description: More arguments for the command, one a line.
  server:
    description: Run on this Seatrial server. The key comes from SEATRIAL_API_KEY.
  extras:
    description: Extras to install, such as `mcp`, if Seatrial is not installed yet.
  cache:
    description: Keep the last gates between runs, so that accepting a change costs no calls. `false` turns it off.
    default: "true"
  artifact-name:
    description: The name of the uploaded reports. Each job of a matrix needs its own. Empty uploads nothing.
    default: seatrial-report

outputs:
  exit-code:
    description: 0 passed, 1 failed or blocked, 2 bad input or set-up, 3 inconclusive.
    value: ${{ steps.run.outputs.exit-code }}
  reports:
    description: The folder with report.html, report.md and junit.xml.
    value: ${{ steps.run.outputs.reports }}

# Inputs reach the shell only as variables, so no branch name or label can become code.
runs:
  using: composite
  steps:
    - id: install
      name: Install Seatrial
      shell: bash
      env:
        EXTRAS: ${{ inputs.extras }}
      run: |
        if ! command -v seatrial >/dev/null; then
          python -m pip install --quiet "$GITHUB_ACTION_PATH${EXTRAS:+[$EXTRAS]}"
        fi

    # A store that the job already has is left alone. So is any use of the live version, which a cache may lose.
    - id: store
      name: Find the store to keep
      shell: bash
      env:
        CACHE: ${{ inputs.cache }}
        ACTION_COMMAND: ${{ inputs.command }}
        ACTION_CONFIG: ${{ inputs.config }}
        ACTION_BASELINE: ${{ inputs.baseline }}
        ACTION_SERVER: ${{ inputs.server }}
      run: |
        folder=$(dirname -- "$ACTION_CONFIG")/.seatrial
        [[ $CACHE == true && $ACTION_COMMAND == gate && -z $ACTION_SERVER${SEATRIAL_DATABASE_URL:-} ]] || exit 0
        [[ ! -e $folder && $folder != *$'\n'* && $ACTION_BASELINE != live && $ACTION_BASELINE != apv_* ]] || exit 0
        project=$(printf %s "$ACTION_CONFIG" | git hash-object --stdin)
        release=$(seatrial --version | git hash-object --stdin)
        prefix=seatrial-${project:0:12}-${release:0:12}-
        printf 'path=%s\nprefix=%s\nkey=%s\n' "${folder#./}" "$prefix" "$prefix$(date +%s)-$RANDOM" >>"$GITHUB_OUTPUT"

    - name: Restore the last gates
      if: steps.store.outputs.path != ''
      continue-on-error: true
      uses: actions/cache/restore@v4
      with:
        path: ${{ steps.store.outputs.path }}
        key: ${{ steps.store.outputs.key }}
        restore-keys: ${{ steps.store.outputs.prefix }}

    - id: run
      name: Run Seatrial
      shell: bash
      env:
        ACTION_COMMAND: ${{ inputs.command }}
        ACTION_CONFIG: ${{ inputs.config }}
        ACTION_BASELINE: ${{ inputs.baseline }}
        ACTION_ARGUMENTS: ${{ inputs.arguments }}
        ACTION_SERVER: ${{ inputs.server }}
        ACTION_BASE: ${{ github.event.pull_request.base.sha || github.event.merge_group.base_sha || github.event.before }}
        ACTION_HEAD: ${{ github.event.pull_request.head.sha }}
        ACTION_MERGED: ${{ github.event.pull_request.merged }}
      run: |
        reports=$(mktemp -d "$RUNNER_TEMP/seatrial.XXXXXX")
        in_project() { git -C "$(dirname -- "$ACTION_CONFIG")" "$@"; }
        parents() { in_project cat-file commit HEAD | sed -n '/^$/q; s/^parent //p'; }

        # Sets `commit`. By default a checkout holds one commit, and the base is not that one.
        find_commit() {
          commit=$(in_project rev-parse --verify --quiet --end-of-options "$1^{commit}") && return
          local depth=()
          [[ $(in_project rev-parse --is-shallow-repository) == true ]] && depth=(--depth=1)
          in_project fetch --quiet --no-tags "${depth[@]}" --end-of-options origin "${1#origin/}" &&
            commit=$(in_project rev-parse 'FETCH_HEAD^{commit}')
        }

        # GitHub merges a pull request into the newest commit of its base. The event can name an older one.
        base_commit() {
          if [[ $GITHUB_EVENT_NAME == pull_request && $(in_project rev-parse HEAD) == "$GITHUB_SHA" ]]; then
            local merged
            mapfile -t merged < <(parents)
            [[ ${#merged[@]} != 2 ]] || ACTION_BASE=${merged[0]}
          fi
          echo "$ACTION_BASE"
        }

        # Otherwise the base would be compared with itself. A pull request that has been merged is in its base.
        lacks_the_change() {
          [[ $GITHUB_EVENT_NAME == pull_request* && $ACTION_MERGED != true ]] || return 1
          local head tip
          head=$(in_project rev-parse HEAD) || return 1
          if [[ $GITHUB_EVENT_NAME == pull_request_target ]]; then
            [[ $head != "$ACTION_HEAD" ]] && ! grep -qxF -- "$ACTION_HEAD" <<<"$(parents)"
          else
            tip=$(in_project rev-parse --verify --quiet "refs/remotes/origin/$GITHUB_BASE_REF")
            [[ $ACTION_COMMAND == gate && ($head == "$ACTION_BASE" || $head == "$tip") ]]
          fi
        }

        run() {
          local baseline=$ACTION_BASELINE line
          local arguments=("--config=$ACTION_CONFIG")
          arguments+=(--html "$reports/report.html" --markdown "$reports/report.md" --junit "$reports/junit.xml")
          if [[ ! $ACTION_COMMAND =~ ^(gate|test|redteam|soak|eval|promote)$ ]]; then
            echo "The input 'command' must be gate, test, redteam, soak, eval or promote."
            return 2
          fi
          if lacks_the_change; then
            echo "The checkout does not hold the change. Run the workflow on pull_request, and check out its default ref."
            return 2
          fi
          if [[ $ACTION_COMMAND == gate && -z $baseline ]]; then
            if [[ $ACTION_BASE =~ ^0*$ ]]; then
              echo "This event has no base commit. Set the input 'baseline', for example to git:main."
              return 2
            fi
            baseline=git:$(base_commit)
          fi
          if [[ $baseline == git:* ]]; then
            if ! find_commit "${baseline#git:}"; then
              echo "The baseline $baseline cannot be fetched. Check out with 'fetch-depth: 0'."
              return 2
            fi
            if [[ -z $ACTION_BASELINE ]] && ! in_project cat-file -e "$commit:./${ACTION_CONFIG##*/}" 2>/dev/null; then
              arguments+=(--allow-new)
            fi
            baseline=git:$commit
          fi
          [[ -z $baseline || $baseline == live ]] || arguments+=("--baseline=$baseline")
          [[ -z $ACTION_SERVER ]] || arguments+=("--server=$ACTION_SERVER")
          while read -r line; do
            line=${line%$'\r'}
            [[ -z $line ]] || arguments+=("$line")
          done <<<"$ACTION_ARGUMENTS"
          seatrial "$ACTION_COMMAND" "${arguments[@]}"
        }

        # The log quotes the agent, and the runner would obey a line of it that looks like a workflow command.
        pause=$(od -An -N16 -tx1 /dev/urandom | tr -d ' \n')
        echo "::stop-commands::$pause"
        code=0
        run 2>&1 || code=$?
        echo "::$pause::"

        if [[ -s $reports/report.md ]]; then
          cat "$reports/report.md" >>"$GITHUB_STEP_SUMMARY"
        else
          echo "Seatrial wrote no report (exit code $code). The job's log says why." >>"$GITHUB_STEP_SUMMARY"
        fi
        printf 'exit-code=%s\nreports=%s\n' "$code" "$reports" >>"$GITHUB_OUTPUT"

    - id: prune
      name: Drop the older gates
      if: steps.store.outputs.path != ''
      shell: bash
      env:
        STORE: ${{ steps.store.outputs.path }}
        ACTION_CONFIG: ${{ inputs.config }}
      run: |
        [[ ! -d $STORE ]] || seatrial runs --prune --keep=10 "--config=$ACTION_CONFIG" >/dev/null 2>&1 || true

    # Before the verdict, since a blocked gate is the one that the next run needs.
    - name: Keep the last gates
      if: steps.store.outputs.path != ''
      continue-on-error: true
      uses: actions/cache/save@v4
      with:
        path: ${{ steps.store.outputs.path }}
        key: ${{ steps.store.outputs.key }}

    - name: Upload the reports
      if: inputs.artifact-name != ''
      continue-on-error: true  # the job's result is the verdict, not the upload's
      uses: actions/upload-artifact@v7
      with:
        name: ${{ inputs.artifact-name }}
        path: ${{ steps.run.outputs.reports }}
        if-no-files-found: ignore

    - id: verdict
      name: Give the verdict
      shell: bash
      env:
        CODE: ${{ steps.run.outputs.exit-code }}
      run: exit "${CODE:-3}"
