#!/usr/bin/env bash
# The action's one step. Exits 0 if the verdict lets a merge through, 1 if the game is over budget,
# 2 on an error and 3 if the evidence is not enough.
set -euo pipefail

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
answer=$work/answer
# A line for each job: {job, outcome, conclusion, name, title, summary, caveats}.
results=$work/results

# Outside text goes in the log only through here, where it stays on the line of one command of ours.
annotate() {
    local text=${2//%/%25}
    text=${text//$'\r'/%0D}
    text=${text//$'\n'/%0A}
    echo "::$1 title=Frame pacing::${text//'##['/'## ['}"
}

give_up() {
    annotate error "$2"
    printf 'outcome=%s\nconclusion=action_required\njobs=[]\n' "$1" >>"$GITHUB_OUTPUT"
    if [[ $1 == error ]]; then exit 2; else exit 3; fi
}

# call TOKEN URL [CURL OPTION...] leaves the body in $answer and the status in $status.
call() {
    : >"$answer"
    # The token goes by standard input, to keep it out of the process list.
    status=$(curl --silent --connect-timeout 20 --speed-limit 1 --speed-time "${silence:-3600}" --header @- \
        --output "$answer" --write-out '%{http_code}' "${@:2}" <<<"Authorization: Bearer $1") || status=000
}

# Like call, and rides out five minutes of trouble with the server.
insist() {
    local first=$SECONDS
    until call "$@" && [[ $status == 2?? ]]; do
        if [[ $status == [34]?? && $status != 429 ]] || ((SECONDS - first > 300)); then
            give_up error "$(jq -er '.error // .message' "$answer" 2>/dev/null || echo "no usable answer from ${2%%\?*} (status $status)")"
        fi
        sleep 5
    done
}

check_deadline() {
    ((SECONDS < INPUT_TIMEOUT_MINUTES * 60)) || give_up inconclusive "no verdict after $INPUT_TIMEOUT_MINUTES minutes; $1"
}

# Sets $token to one that can follow the jobs, and $jobs to their ids.
submit() {
    local selection body post=(--header 'Content-Type: application/json' --data-binary)
    [[ $INPUT_REPEATS =~ ^[0-9]*$ ]] || give_up error "repeats must be a whole number"
    selection=$(jq -nc 'def list: [splits("[,\n]") | gsub("^\\s+|\\s+$"; "") | select(. != "")];
        {targets: (env.INPUT_TARGET | list), scenarios: (env.INPUT_SCENARIO | list),
         presets: (env.INPUT_PRESET | list), repeats: (env.INPUT_REPEATS | tonumber? // null)}')
    if [[ $INPUT_TOKEN ]]; then
        [[ $INPUT_PROJECT =~ ^[A-Za-z0-9._-]+$ ]] || give_up error "with a token, project must name the lab's project"
        token=$INPUT_TOKEN
        # A merge queue's branch never moves, and the end of its group withdraws what was asked under its name.
        [[ $GITHUB_EVENT_NAME != merge_group || $INPUT_SHA ]] || INPUT_SHA=$GITHUB_REF
        # A commit's id alone would get the gate of whichever tracked branch someone has pushed it to.
        selection=$(jq -c --arg into "${GITHUB_BASE_REF:-${GITHUB_REF:-}}" \
            'if $into == "" or ($into | startswith("refs/tags/")) then . else . + {$into} end' <<<"$selection")
        if [[ $INPUT_BUILD ]]; then
            supply "$INPUT_PROJECT" "${INPUT_SHA:-$GITHUB_SHA}" "$selection"
            return
        fi
        insist "$token" "$api/projects/$INPUT_PROJECT/jobs" "${post[@]}" "$(jq -c --arg ref "${INPUT_SHA:-$GITHUB_SHA}" \
            '. + {$ref, workflow_run: {id: (env.GITHUB_RUN_ID | tonumber), attempt: (env.GITHUB_RUN_ATTEMPT | tonumber)}}' <<<"$selection")"
        jobs=$(jq '.[].id' "$answer")
        return
    fi
    [[ ${ACTIONS_ID_TOKEN_REQUEST_URL:-} ]] || give_up error "give the job the permission 'id-token: write', or the action a token"
    insist "$ACTIONS_ID_TOKEN_REQUEST_TOKEN" "$ACTIONS_ID_TOKEN_REQUEST_URL&audience=$(jq -rn --arg it "${INPUT_AUDIENCE:-$lab}" '$it | @uri')"
    body=$(jq -c '{selection: ., sha: (env.INPUT_SHA | if . == "" then null else . end)}' <<<"$selection")
    if [[ $INPUT_BUILD ]]; then
        insist "$(jq -r .value "$answer")" "$api/actions/supplier-tokens" "${post[@]}" "$body"
        token=$(jq -j .token "$answer")
        supply "$(jq -j .project "$answer")" "$(jq -j .sha "$answer")" "$selection"
        return
    fi
    insist "$(jq -r .value "$answer")" "$api/actions/submissions" "${post[@]}" "$body"
    token=$(jq -r .token "$answer")
    jobs=$(jq '.jobs[].id' "$answer")
}

# The lab holds an Actions token to these events too, but it cannot tell where a submitter's token is used.
check_may_supply() {
    [[ $INPUT_URL ]] || give_up error "build needs url, since the runner sends it to the lab"
    command -v pacegate >/dev/null || give_up error "build needs the pacegate command on the runner's PATH"
    case $GITHUB_EVENT_NAME in
    push | workflow_dispatch | schedule | release | merge_group) ;;
    pull_request)
        jq -e '.pull_request.head.repo.id == .repository.id' "$GITHUB_EVENT_PATH" >/dev/null ||
            give_up error "a fork's pull request cannot supply a build"
        # By default a runner checks out a test merge, whose build is not the head's.
        [[ $INPUT_SHA && $(git rev-parse HEAD 2>/dev/null) == "$INPUT_SHA"* ]] ||
            give_up error "the checkout is not of the pull request's head; give actions/checkout github.event.pull_request.head.sha as its ref"
        ;;
    *) give_up error "a workflow cannot supply a build on $GITHUB_EVENT_NAME, where it may be handling a fork's files" ;;
    esac
}

# supply PROJECT REF SELECTION sets $jobs. Only the command line can cut a build into chunks.
supply() {
    local flag flags=("--ref=$2" "--build=$INPUT_BUILD" "--workflow-run=$GITHUB_RUN_ID/$GITHUB_RUN_ATTEMPT")
    while read -r flag; do flags+=("$flag"); done < <(jq -r \
        '"--target=\(.targets[])", "--scenario=\(.scenarios[])", "--preset=\(.presets[])",
        "--repeats=\(.repeats // empty)", "--into=\(.into // empty)"' <<<"$3" | tr -d '\r')
    # It also fails for a job that ends as it is made, which is followed like any other.
    PACEGATE_URL=$lab PACEGATE_TOKEN=$token pacegate submit --json "${flags[@]}" -- "$1" 2>&1 >"$answer" |
        sed 's/##\[/## [/g; s/^/| /' | tee "$work/said" || true
    [[ -s $answer ]] || give_up error "$(sed -n 's/^| error: //p' "$work/said" | grep . || echo "the build was not supplied")"
    jobs=$(jq '.[].id' "$answer")
}

follow() {
    local step="" state="" job
    while true; do
        # The lab holds its answer until there is news.
        silence=90 insist "$token" "$api/jobs/$1${step:+?after_step=$step}"
        job=$(jq -c '{job: .id, outcome, name: .target, caveats: [
            (select(.partial) | "partial"), (select(any(.attempts[]; .profile == "software")) | "software")]}' "$answer")
        [[ $(jq -r .state "$answer") == "$state" ]] || echo "$lab/jobs/$1 is $(jq -r .state "$answer")"
        state=$(jq -r .state "$answer")
        [[ $state != finished ]] || break
        check_deadline "the job goes on at $lab/jobs/$1"
        step=$(jq '.outlook.step // empty' "$answer")
        sleep 0.2
    done
    # A gate on regressions waits for the commit's comparison too.
    while insist "$token" "$api/jobs/$1/report" && jq -e '.conclusion == null' "$answer" >/dev/null; do
        sleep 5
    done
    jq -c --argjson job "$job" '$job + .' "$answer" >>"$results"
    [[ -z $INPUT_ARTIFACTS ]] || download "$1" "$INPUT_ARTIFACTS/$(jq -r .name <<<"$job")"
}

download() {
    local id sha256 path
    insist "$token" "$api/jobs/$1/artifacts"
    jq -r '.[] | "\(.id) \(.sha256) \(.path)"' "$answer" | tr -d '\r' >"$work/artifacts"
    while read -r id sha256 path; do
        [[ $2/$path/ != */../* ]] || give_up error "artifact $id would be saved outside $2"
        silence=3600 insist "$token" "$api/artifacts/$id"
        [[ $(openssl dgst -sha256 -r <"$answer") == "$sha256"* ]] || give_up error "artifact $id arrived damaged"
        mkdir -p "$(dirname "$2/$path")"
        mv "$answer" "$2/$path"
    done <"$work/artifacts"
}

# The lab marks each check run with the workflow runs that wait for it, and with how many checks each has.
wait_for_checks() {
    local commits=("$GITHUB_SHA") commit page heard="" run=$GITHUB_RUN_ID/$GITHUB_RUN_ATTEMPT
    case $GITHUB_EVENT_NAME in
    workflow_dispatch) ;;
    merge_group) run=merge_group ;;
    *) give_up error "without url, the action works only in a dispatched run or for a merge queue" ;;
    esac
    # A request that is refused is answered on the run's own commit.
    [[ ! $INPUT_SHA =~ ^[0-9a-fA-F]{7,40}$ ]] || commits+=("$INPUT_SHA")
    local advice="the lab's Webhooks page says what came of the ${GITHUB_EVENT_NAME#workflow_}"
    echo "Waiting for the lab's check runs"
    while true; do
        : >"$work/checks"
        for commit in "${commits[@]}"; do
            for ((page = 1; page <= 10; page++)); do
                silence=60 call "$INPUT_GITHUB_TOKEN" "$GITHUB_API_URL/repos/$GITHUB_REPOSITORY/commits/$commit/check-runs?per_page=100&page=$page"
                if [[ $status == 40[13] ]] && ! grep -qi 'rate limit' "$answer"; then
                    give_up error "cannot read the check runs; give the job the permission 'checks: read'"
                fi
                [[ $status == 200 ]] || break
                jq -c '.check_runs[]' "$answer" >>"$work/checks"
                jq -e '.check_runs | length == 100' "$answer" >/dev/null || break
            done
        done
        # A dispatch can be paired with another's run, whose verdict must not be taken for this commit's.
        jq -sc --arg run "$run" --arg commit "${commits[-1]}" '
            unique_by(.id)
            | map({name, conclusion, head_sha, caveats: [.name | (select(test("[(](software, )?partial")) | "partial"), (select(test("[(]software")) | "software")]}
                + (.output | {title, summary}) + (.output.text // "" | capture("^<!-- pacegate (?<facts>.*) -->$").facts | fromjson))
            | map(select(.runs[$run] and (.job == null or (.head_sha | startswith($commit | ascii_downcase)))))
            | select(length > 0 and all(.conclusion) and length >= (map(.runs[$run]) | max))[]' "$work/checks" >"$results"
        [[ ! -s $results ]] || return 0
        ! grep -qF "$run" "$work/checks" || heard=yes
        [[ $heard ]] || ((SECONDS < 20 * 60)) || give_up inconclusive "no check run after 20 minutes; $advice"
        check_deadline "$advice"
        sleep "$INPUT_POLL_SECONDS"
    done
}

conclude() {
    local level text
    jq -c '(.caveats - (env.INPUT_ALLOW | ascii_downcase | split(","))) as $unwanted
        | if $unwanted != [] and (.conclusion | IN("success", "neutral")) then .conclusion = "action_required"
            | .title += ", but that is no full check; to accept it, give the action `allow: \(.caveats | join(", "))`" else . end' \
        "$results" >"$work/allowed"
    mv "$work/allowed" "$results"
    # A step's summary can be 1 MiB.
    jq -r '"### Frame pacing: `\(.name)`\n\n\(.summary)"' "$results" >"$work/summary"
    head -c 1000000 "$work/summary" >>"$GITHUB_STEP_SUMMARY"
    jq -r '({success: "notice", skipped: "notice", neutral: "warning"}[.conclusion] // "error") + " \(.name): \(.title)"' "$results" |
        while read -r level text; do annotate "$level" "$text"; done
    jq -sr 'def worst(found; order): [found] as $found | first(order[] | select(IN($found[]))) // "inconclusive";
        "outcome=\(worst(.[].outcome; ["fail", "error", "inconclusive", "cancelled", "pass"]))",
        "conclusion=\(worst(.[].conclusion; ["failure", "action_required", "cancelled", "neutral", "success", "skipped"]))",
        "jobs=\(map(.job // empty) | unique | tojson)"' "$results" >>"$GITHUB_OUTPUT"
    exit "$(jq -s 'if any(.conclusion == "failure") then 1 elif any(.outcome == "error") then 2
        elif length > 0 and all(.conclusion | IN("success", "neutral", "skipped")) then 0 else 3 end' "$results")"
}

for name in INPUT_URL INPUT_TOKEN INPUT_PROJECT INPUT_AUDIENCE INPUT_SHA INPUT_REPEATS INPUT_ALLOW; do
    export "$name=${!name//[[:space:]]/}"
done
[[ $INPUT_TIMEOUT_MINUTES =~ ^(0|[1-9][0-9]*)$ && $INPUT_POLL_SECONDS =~ ^[1-9][0-9]*$ ]] ||
    give_up error "timeout-minutes and poll-seconds must be whole numbers"
[[ -z $INPUT_BUILD ]] || check_may_supply
if [[ $INPUT_URL ]]; then
    lab=${INPUT_URL%/}
    [[ $lab == *://* ]] || lab=https://$lab
    api=$lab/api/v1
    INPUT_AUDIENCE=${INPUT_AUDIENCE%/}
    submit
    for id in ${jobs//$'\r'/}; do follow "$id"; done
else
    wait_for_checks
fi
conclude
