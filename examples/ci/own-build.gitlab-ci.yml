# This job builds the game, and the lab measures that build.
# The runner needs `pacegate`. Make PACEGATE_TOKEN a masked CI/CD variable that holds a submitter's token.
# A merge request goes by its own pipeline, so your other jobs must run in merge request pipelines too.
frame-pacing:
  variables:
    PACEGATE_URL: https://pacegate.example.com
  rules:
    - if: $CI_MERGE_REQUEST_IID
    - if: $CI_COMMIT_BRANCH && $CI_OPEN_MERGE_REQUESTS == null
    - if: $CI_COMMIT_BRANCH && $CI_COMMIT_REF_PROTECTED == "true"
  timeout: 6h
  script:
    - test "$CI_MERGE_REQUEST_SOURCE_PROJECT_ID" = "$CI_MERGE_REQUEST_PROJECT_ID" || { echo "A fork's commit is measured only by a merge request trigger"; exit 1; }
    # The commit of a merged results pipeline is on no branch, so the merge request's own head is built.
    - commit=${CI_MERGE_REQUEST_SOURCE_BRANCH_SHA:-$CI_COMMIT_SHA}
    - git checkout --quiet --detach "$commit"
    - sh build.sh
    - pacegate submit game --ref "$commit" --into "${CI_MERGE_REQUEST_TARGET_BRANCH_NAME:-$CI_COMMIT_BRANCH}" --build dist --wait
