// The lab builds and measures the commit, and this stage passes or fails with it.
// The agent needs `pacegate`, and `pacegate-token` is a secret text that holds a submitter's token.
// Use a multibranch pipeline, and discover pull requests by their current revision: Jenkins's merge is on no branch.
pipeline {
    agent any
    environment {
        PACEGATE_URL = 'https://pacegate.example.com'
    }
    stages {
        stage('Frame pacing') {
            options { timeout(time: 6, unit: 'HOURS') }
            steps {
                withCredentials([string(credentialsId: 'pacegate-token', variable: 'PACEGATE_TOKEN')]) {
                    sh 'pacegate submit game --ref "$GIT_COMMIT" --into "${CHANGE_TARGET:-$BRANCH_NAME}" --wait'
                }
            }
        }
    }
}
