# The lab builds and measures the commit, and this job passes or fails with it.
# The runner needs `pacegate`. Make PACEGATE_TOKEN a masked CI/CD variable that holds a submitter's token.
frame-pacing:
  variables:
    PACEGATE_URL: https://pacegate.example.com
    GIT_STRATEGY: none
  rules:
    # A fork's commit is on none of the project's branches.
    - if: $CI_MERGE_REQUEST_IID && $CI_MERGE_REQUEST_SOURCE_PROJECT_ID == $CI_MERGE_REQUEST_PROJECT_ID
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
  timeout: 6h
  script:
    # Nor is the commit of a merged results pipeline, so the merge request's own head is measured.
    - commit=${CI_MERGE_REQUEST_SOURCE_BRANCH_SHA:-$CI_COMMIT_SHA}
    - pacegate submit game --ref "$commit" --into "${CI_MERGE_REQUEST_TARGET_BRANCH_NAME:-$CI_COMMIT_BRANCH}" --wait
