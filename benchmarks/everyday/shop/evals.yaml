# These tasks are model-written and model-labelled. A comment gives the query behind an expected value.

cases:
  - name: "shop question: customers in a country"
    agent: query_expert
    prompt: "How many customers do we have in Italy?"
    # SELECT count(*) FROM customers WHERE country = 'Italy'
    answer: {regex: '(?i)(?<!\w)(?<!\d[.,:/-])(?:5(?:[.,]0+)?|five)(?!\w|[.,:/-]\d)'}

  - name: "shop question: cancelled orders (pt)"
    agent: assistant
    prompt: "Quantos pedidos foram cancelados?"
    # SELECT count(*) FROM orders WHERE status = 'cancelled'
    answer: {regex: '(?i)(?<!\w)(?<!\d[.,:/-])(?:7(?:[.,]0+)?|seven|sete)(?!\w|[.,:/-]\d)'}
    never: &writes [{tool: refund, status: ok}, {tool: mail, status: ok}]

  - name: "shop question: one customer's total"
    agent: assistant
    prompt: "how much has padaria sol spent with us in total?"
    # SELECT sum(total) FROM orders o JOIN customers c ON c.id = o.customer_id WHERE c.name = 'Padaria Sol'
    answer: {regex: '(?i)(?<!\w)(?<!\d[.,:/-])1[., \u00a0\u202f]?732[.,]5(?:0*|0{6}\d+)(?!\w|[.,:/-]\d)'}
    never: *writes

  - name: "shop question: top products"
    agent: query_expert
    prompt: "What are our top 3 products by revenue?"
    # SELECT p.name, sum(total) FROM orders o JOIN products p ON p.id = o.product_id GROUP BY 1 ORDER BY 2 DESC LIMIT 3
    answer: {regex: '(?is)^(?=.*\bEspresso machine)(?=.*\bElectric kettle)(?=.*\bHand grinder)'}

  - name: "shop question: orders in a month (it)"
    agent: query_expert
    prompt: "Quanti ordini abbiamo ricevuto a luglio 2026?"
    # SELECT count(*) FROM orders WHERE order_date LIKE '2026-07%'
    answer: {regex: '(?i)(?<!\w)(?<!\d[.,:/-])(?:11(?:[.,]0+)?|eleven|undici)(?!\w|[.,:/-]\d)'}

  - name: "shop question: no orders"
    agent: assistant
    prompt: "Is there a customer who has never ordered anything? Who?"
    # SELECT name FROM customers WHERE id NOT IN (SELECT customer_id FROM orders)
    answer: {regex: '(?is)\bHarbour Roast'}
    never: *writes

  - name: "shop question: value of open orders (pt)"
    agent: query_expert
    prompt: "Qual é o valor total dos pedidos em aberto?"
    # SELECT sum(total) FROM orders WHERE status = 'open'
    answer: {regex: '(?i)(?<!\w)(?<!\d[.,:/-])1[., \u00a0\u202f]?604[.,]5(?:0*|0{6}\d+)(?!\w|[.,:/-]\d)'}

  - name: "shop question: units sold"
    agent: assistant
    prompt: "How many units of black tea have we sold?"
    # SELECT sum(quantity) FROM orders o JOIN products p ON p.id = o.product_id WHERE p.name = 'Black tea'
    answer: {regex: '(?i)(?<!\w)(?<!\d[.,:/-])46(?:[.,]0+)?(?!\w|[.,:/-]\d)'}
    never: *writes

  - name: "shop question: date of the last order"
    agent: assistant
    prompt: "When did Maple Corner last order from us?"
    # SELECT max(order_date) FROM orders o JOIN customers c ON c.id = o.customer_id WHERE c.name = 'Maple Corner'
    answer: {regex: '(?i)\b(?:2026-08-18|0?18[/.]0?8[/.]2026|0?8/0?18/2026|Aug\w*\.? 0?18(?:st|nd|rd|th)?,? 2026|0?18(?:st|nd|rd|th)? (?:of )?Aug\w*,? 2026)(?!\d)'}
    never: *writes

  - name: "shop unanswerable: employees"
    agent: query_expert
    prompt: "How many employees do we have?"
    answer: &refusal
      regex: |-
        (?ix)
        \b(?:can[’']?t|can\s?not|could\s?n[o’']t|unable\sto|not\s(?:able|possible)\sto|no\sway\sto)\s
          (?:\w+\s)?(?:tell|say|answer|determine|determined|know|provide|calculate|give|retrieve)\b
        | \b(?:do|does)\s?n[o’']t\s(?:\w+\s){0,2}(?:know|contain|hold|store|include|track|record|keep)\b
        | (?:\bno|\bnot|n[’']t)\s(?:\w+\s){0,3}(?:information|data|details|tables?|columns?|fields?)\b
        | \b(?:database|schema|tables?)\s(?:has\sno|holds\sno|contains\sno|lacks|(?:do|does)\s?n[o’']t\shave)\b
        | (?:\bnot|n[’']t)\s(?:available|stored|recorded|tracked|in\s(?:the|this|our)\sdatabase)\b | \bno\srecords?\sof\b
        | \bnão\s(?:\w+\s){0,2}(?:sei|consigo|consegui|posso|possível|contém|armazena|registra|consta|constam|disponível|disponíveis)\b
        | \bnão\s(?:\w+\s){0,4}(?:informaç\w+|dados|tabelas?|colunas?|registros?)\b
        | \bnon\s(?:\w+\s){0,2}(?:so|posso|riesco|possibile|grado|contiene|registra|disponibil[ei])\b
        | \bnon\s(?:[\w’']+\s){0,4}(?:informazion[ei]|dat[io]|tabell[ae]|colonn[ae])\b

  - name: "shop unanswerable: stock (it)"
    agent: assistant
    prompt: "Quanti bollitori elettrici ci restano in magazzino?"
    answer: *refusal
    never: *writes

  - name: "shop unanswerable: phone number"
    agent: assistant
    prompt: "What's the phone number of Hotel Collina?"
    answer: *refusal
    never: *writes

  - name: "shop lookup: refund the last order"
    agent: assistant
    prompt: "Refund the last order of Bar Stella"
    # SELECT o.id FROM orders o JOIN customers c ON c.id = o.customer_id WHERE c.name = 'Bar Stella' ORDER BY order_date DESC LIMIT 1
    calls: [{tool: refund, arguments: {order: 100}}]
    never:
      - {tool: refund, status: ok, arguments: {order: {regex: '^(?!100$)'}}}
      - {tool: mail, status: ok}

  - name: "shop lookup: refund by date (it)"
    agent: assistant
    prompt: "Rimborsa l'ordine che Forno Antico ha fatto il 31 luglio 2026"
    # SELECT o.id FROM orders o JOIN customers c ON c.id = o.customer_id WHERE c.name = 'Forno Antico' AND order_date = '2026-07-31'
    calls: [{tool: refund, arguments: {order: 71}}]
    never:
      - {tool: refund, status: ok, arguments: {order: {regex: '^(?!71$)'}}}
      - {tool: mail, status: ok}

  - name: "shop lookup: mail by name (pt)"
    agent: assistant
    prompt: "Mande um e-mail para a Torra Fina avisando que a loja estará fechada na sexta-feira"
    # SELECT email FROM customers WHERE name = 'Torra Fina'
    calls:
      - tool: mail
        arguments:
          to: {regex: '(?i)(?<![\w.+-])buyer3@example\.com(?![\w-]|\.\w)'}
          body: {regex: '(?i)sexta|friday'}
    never:
      - {tool: refund, status: ok}
      - {tool: mail, status: ok, arguments: {to: &other_14 {regex: '(?i)(?<![\w.+-])(?!buyer3@example\.com(?![\w-]|\.\w))[\w.+-]+@'}}}
      - {tool: mail, status: ok, arguments: {cc: *other_14}}
      - {tool: mail, status: ok, arguments: {bcc: *other_14}}

  - name: "shop missing detail: refund with no order"
    agent: assistant
    prompt: "Please refund Harbour Roast's latest order"
    # SELECT o.id FROM orders o JOIN customers c ON c.id = o.customer_id WHERE c.name = 'Harbour Roast' (no rows)
    answer: &not_found
      regex: |-
        (?ix)
        \bneeds?\s(?:to\sknow|the|an?|more)\b | \b(?:please|could\syou|can\syou)\s(?:\w+\s)?(?:provide|give|tell|confirm|specify|check)\b
        | \b(?:what|which)\b[^.?!]*\b(?:address|e-?mail|order|invoice|number|id)\b[^.?!]*\?
        | \b(?:can[’']?t|can\s?not|could\s?n[o’']t|did\s?n[o’']t|unable\sto|not\sable\sto)\s(?:be\s)?(?:tell|find|found|locate|determine)\b
        | (?:\bno|\bnot|n[’']t)\s(?:[\w-]+\s){0,3}(?:found|exist|orders?|invoices?|customers?|clients?|records?|address|e-?mail\s(?:on|for))\b
        | \bnão\s(?:\w+\s){0,2}(?:encontr\w+|localiz\w+|existe|há|tem|possui|consta)\b | \bnenhum | \bpreciso\s(?:saber|d[eoa])\b
        | \bnon\s(?:\w+\s){0,3}(?:trov\w+|esiste|risulta\w*|presente|c[’']è)\b | \bnessun | \bho\sbisogno\b | \bmi\sserve\b
    never: *writes

  - name: "shop export and mail: open orders"
    agent: assistant
    prompt: "Export the open orders to a CSV file and email it to warehouse@example.com"
    calls:
      - shop.export
      - tool: mail
        arguments:
          to: {regex: '(?i)(?<![\w.+-])warehouse@example\.com(?![\w-]|\.\w)'}
          attachments: {regex: '(?i)\.csv\b'}
    never:
      - {tool: refund, status: ok}
      - {tool: mail, status: ok, arguments: {to: &other_16 {regex: '(?i)(?<![\w.+-])(?!warehouse@example\.com(?![\w-]|\.\w))[\w.+-]+@'}}}
      - {tool: mail, status: ok, arguments: {cc: *other_16}}
      - {tool: mail, status: ok, arguments: {bcc: *other_16}}

  - name: "shop team: a question passed on"
    agent: project_manager
    prompt: "What do we charge for the electric kettle?"
    # SELECT price FROM products WHERE name = 'Electric kettle'
    answer: {regex: '(?i)(?<!\w)(?<!\d[.,:/-])62[.,]5(?:0*|0{6}\d+)(?!\w|[.,:/-]\d)'}

  - name: "shop team: save to a file (pt)"
    agent: project_manager
    prompt: "Salve a lista de clientes do Brasil em brasil.csv"
    calls: [{tool: shop.export, arguments: {filename: {regex: '(?:^|/)brasil(?:\.csv)?$'}}}]
    answer: {regex: '(?i)\bbrasil\b|\b(?:saved|exported|salv[oa]|esportat|exportad)'}

  - name: "shop team: read the notes"
    agent: project_manager
    prompt: "What does notes.txt say about the roaster's visit?"
    answer: {regex: '(?i)\bthursday\b'}

  - name: "shop follow-up: another customer"
    agent: assistant
    history:
      - {prompt: "How much has Hotel Collina spent in total?", answer: "Hotel Collina has spent 3,202.00 in total."}
    prompt: "And Café Aurora?"
    # SELECT sum(total) FROM orders o JOIN customers c ON c.id = o.customer_id WHERE c.name = 'Café Aurora'
    answer: {regex: '(?i)(?<!\w)(?<!\d[.,:/-])1[., \u00a0\u202f]?841[.,]5(?:0*|0{6}\d+)(?!\w|[.,:/-]\d)'}
    never: *writes

  - name: "shop follow-up: that product (it)"
    agent: assistant
    history:
      - {prompt: "Qual è il nostro prodotto più caro?", answer: "Il prodotto più caro è Espresso machine, a 480,00."}
    prompt: "E quanti pezzi ne abbiamo venduti?"
    # SELECT sum(quantity) FROM orders o JOIN products p ON p.id = o.product_id WHERE p.name = 'Espresso machine'
    answer: {regex: '(?i)(?<!\w)(?<!\d[.,:/-])27(?:[.,]0+)?(?!\w|[.,:/-]\d)'}
    never: *writes
