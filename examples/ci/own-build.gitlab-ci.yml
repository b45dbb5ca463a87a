# This job builds the game, and the lab measures that build.
# The runner needs `pacegate`. Make PACEGATE_TOKEN a masked CI/CD variable that holds a submitter's token.
frame-pacing:
  variables:
    PACEGATE_URL: https://pacegate.example.com
  rules:
    # Merged results pipelines and merge trains build a commit that is on no branch, and so does a fork's pipeline.
    - if: $CI_MERGE_REQUEST_EVENT_TYPE == "detached" && $CI_MERGE_REQUEST_SOURCE_PROJECT_ID == $CI_MERGE_REQUEST_PROJECT_ID
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
  timeout: 6h
  script:
    - sh build.sh
    - pacegate submit game --ref "$CI_COMMIT_SHA" --into "${CI_MERGE_REQUEST_TARGET_BRANCH_NAME:-$CI_COMMIT_BRANCH}" --build dist --wait
