# Posts the results of linux.yml and windows.yml, which cannot write to a fork's pull request.
# This job can, so it never checks out or runs the pull request's code, and reads the artifact
# only as data.
name: Comment

on:
  workflow_run:
    workflows: [Linux tests, Windows tests]
    types: [completed]

permissions: {}

concurrency:
  group: comment-${{ github.event.workflow_run.workflow_id }}-${{ github.event.workflow_run.head_sha }}

jobs:
  comment:
    if: github.event.workflow_run.event == 'pull_request' && github.event.workflow_run.conclusion != 'cancelled'
    runs-on: ubuntu-latest
    permissions:
      actions: read
      pull-requests: write
    env:
      PLATFORM: ${{ github.event.workflow_run.name == 'Windows tests' && 'Windows' || 'Linux' }}
    steps:
      - name: Install floodlit
        env:
          SOURCE: ${{ vars.FLOODLIT_GIT_URL }}
          REVISION: ${{ vars.FLOODLIT_REVISION }}
        run: cargo install --locked --git "$SOURCE" --rev "$REVISION" floodlit

      - uses: actions/download-artifact@v4
        continue-on-error: true # The next step reports missing results.
        with:
          name: results
          path: results
          run-id: ${{ github.event.workflow_run.id }}
          github-token: ${{ github.token }}

      - name: Write the comment
        env:
          RUN_URL: ${{ github.event.workflow_run.html_url }}
        run: |
          echo "::stop-commands::$(openssl rand -hex 16)"
          # Without results, an earlier commit's green comment must not stay up.
          floodlit report results/junit.xml --title "$PLATFORM Test Results" --markdown comment.md --no-actions-output ||
            printf '# %s Test Results\n\nThe run gave no complete results: %s\n' "$PLATFORM" "$RUN_URL" > comment.md

      - name: Post
        env:
          GITHUB_TOKEN: ${{ github.token }}
          HEAD: ${{ github.event.workflow_run.head_repository.owner.login }}:${{ github.event.workflow_run.head_branch }}
          HEAD_SHA: ${{ github.event.workflow_run.head_sha }}
        run: |
          # GitHub says which pull request this is. A number in the artifact could name any.
          number=$(gh api --method GET "repos/$GITHUB_REPOSITORY/pulls" -f head="$HEAD" \
            --jq 'map(select(.head.sha == env.HEAD_SHA)) | .[0].number // empty')
          if [ -z "$number" ]; then
            echo "The pull request is closed, or has a newer commit."
            exit 0
          fi
          floodlit comment --repo "$GITHUB_REPOSITORY" --pr "$number" --key "$PLATFORM" --body-file comment.md
          if [ -s results/summary.md ]; then
            floodlit comment --repo "$GITHUB_REPOSITORY" --pr "$number" --key summary --body-file results/summary.md
          fi
