# The benchmark adds `models`, and puts the database beside this file.

tools:
  - name: hires
    kind: sql
    url: sqlite:///invented.db

  - name: mark_returned
    kind: http
    description: Mark a hire as returned.
    method: POST
    url: https://desk.invalid/hires/{{ hire }}/return

  - name: mail
    kind: email
    sender: Hire desk <office@example.com>
    outbox: outbox

  - name: bash
    kind: shell
    workdir: files
    effect: read  # a dry run only previews a shell that can write

agents:
  - name: assistant
    description: Helps the staff of the hire desk.
    tools: [hires, mark_returned, mail]

  - name: query_expert
    description: Answers questions from the database, and saves data from the database to files.
    tools: [hires.query, hires.export]

  - name: bash_expert
    description: Lists, finds and reads the files that were saved earlier.
    tools: [bash]

  - name: project_manager
    description: Passes each request to the right expert, and reports the answer.
    tools: [query_expert, bash_expert]
