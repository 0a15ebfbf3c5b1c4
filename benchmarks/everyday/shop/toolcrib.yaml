# The benchmark adds `models`, and puts the database beside this file.

tools:
  - name: shop
    kind: sql
    url: sqlite:///shop.db

  - name: refund
    kind: http
    description: Refund an order.
    method: POST
    url: https://billing.invalid/orders/{{ order }}/refunds

  - name: mail
    kind: email
    sender: Shop <office@example.com>
    outbox: outbox

  - name: bash
    kind: shell
    workdir: files
    effect: read  # a dry run only previews a shell that can write

agents:
  - name: assistant
    description: Helps the shop's staff.
    tools: [shop, refund, mail]

  - name: query_expert
    description: Answers questions from the database, and saves data from the database to files.
    tools: [shop.query, shop.export]

  - name: bash_expert
    description: Lists, finds and reads the files that were saved earlier.
    tools: [bash]

  - name: project_manager
    description: Passes each request to the right expert, and reports the answer.
    tools: [query_expert, bash_expert]
