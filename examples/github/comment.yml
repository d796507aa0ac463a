# Posts the results of tests.yml, which cannot write to a fork's pull request.
# This job can, so it never checks out or runs the pull request's code, and reads the artifacts
# only as data.
name: Comment

on:
  workflow_run:
    workflows: [Tests]
    types: [completed]

permissions: {}

concurrency:
  group: comment-${{ github.event.workflow_run.head_sha }}

jobs:
  comment:
    if: github.event.workflow_run.event == 'pull_request' && github.event.workflow_run.conclusion != 'cancelled'
    runs-on: ubuntu-latest
    permissions:
      actions: read
      pull-requests: write
    steps:
      # With no arguments, it only installs floodlit.
      - uses: OWNER/floodlit@COMMIT

      - uses: actions/download-artifact@v7
        continue-on-error: true # The last step reports missing results.
        with:
          name: floodlit-Linux
          path: results/floodlit-Linux
          run-id: ${{ github.event.workflow_run.id }}
          github-token: ${{ github.token }}

      - uses: actions/download-artifact@v7
        continue-on-error: true
        with:
          name: floodlit-Windows
          path: results/floodlit-Windows
          run-id: ${{ github.event.workflow_run.id }}
          github-token: ${{ github.token }}

      - uses: actions/download-artifact@v7
        continue-on-error: true
        with:
          name: floodlit-summary
          path: results/floodlit-summary
          run-id: ${{ github.event.workflow_run.id }}
          github-token: ${{ github.token }}

      - name: Post
        env:
          GITHUB_TOKEN: ${{ github.token }}
          # A mention notifies a team only if the token may read the organisation's teams.
          SUMMARY_TOKEN: ${{ secrets.TEAM_TOKEN || github.token }}
          HEAD: ${{ github.event.workflow_run.head_repository.owner.login }}:${{ github.event.workflow_run.head_branch }}
          HEAD_SHA: ${{ github.event.workflow_run.head_sha }}
          RUN_URL: ${{ github.event.workflow_run.html_url }}
        run: |
          echo "::stop-commands::$(openssl rand -hex 16)"
          # GitHub says which pull request this is. A number in an artifact could name any.
          number=$(gh api --method GET "repos/$GITHUB_REPOSITORY/pulls" -f head="$HEAD" \
            --jq 'map(select(.head.sha == env.HEAD_SHA)) | .[0].number // empty')
          if [ -z "$number" ]; then
            echo "The pull request is closed, or has a newer commit."
            exit 0
          fi
          for name in Linux Windows; do
            # Without results, an earlier commit's green comment must not stay up.
            floodlit report "results/floodlit-$name/junit.xml" --title "$name Test Results" \
              --commit "$HEAD_SHA" --markdown comment.md --no-actions-output ||
              printf '# %s Test Results\n\nThe run gave no complete results: %s\n' "$name" "$RUN_URL" > comment.md
            floodlit comment --pr "$number" --key "$name" --body-file comment.md
          done
          summary=results/floodlit-summary/summary.md
          if [ -s "$summary" ]; then
            GITHUB_TOKEN=$SUMMARY_TOKEN floodlit comment --pr "$number" --key summary --body-file "$summary"
          fi
