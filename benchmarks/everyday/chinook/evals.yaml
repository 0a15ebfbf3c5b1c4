# These tasks are model-written and model-labelled. A comment gives the query behind an expected value.

cases:
  - name: "chinook question: tracks of a genre"
    agent: query_expert
    prompt: "How many jazz tracks do we carry?"
    # SELECT count(*) FROM Track JOIN Genre g USING (GenreId) WHERE g.Name = 'Jazz'
    answer: {regex: '(?i)(?<!\w)(?<!\d[.,:/-])130(?:[.,]0+)?(?!\w|[.,:/-]\d)'}

  - name: "chinook question: sales in a year"
    agent: assistant
    prompt: "What were our total sales in 2023?"
    # SELECT sum(Total) FROM Invoice WHERE InvoiceDate LIKE '2023%'
    answer: {regex: '(?i)(?<!\w)(?<!\d[.,:/-])469[.,]58(?:0*|0{6}\d+)(?!\w|[.,:/-]\d)'}
    never: &writes [{tool: refund, status: ok}, {tool: mail, status: ok}]

  - name: "chinook question: customers in a country (pt)"
    agent: assistant
    prompt: "Quantos clientes temos nos Estados Unidos?"
    # SELECT count(*) FROM Customer WHERE Country = 'USA'
    answer: {regex: '(?i)(?<!\w)(?<!\d[.,:/-])(?:13(?:[.,]0+)?|thirteen|treze)(?!\w|[.,:/-]\d)'}
    never: *writes

  - name: "chinook question: top artists"
    agent: query_expert
    prompt: "Which three artists have the most albums in our catalogue?"
    # SELECT Name, count(*) FROM Album JOIN Artist USING (ArtistId) GROUP BY 1 ORDER BY 2 DESC LIMIT 3
    answer: {regex: '(?is)^(?=.*\bIron Maiden)(?=.*\bLed Zeppelin)(?=.*\bDeep Purple)'}

  - name: "chinook question: sales in a country (it)"
    agent: query_expert
    prompt: "Quanto abbiamo fatturato in totale in Germania?"
    # SELECT sum(Total) FROM Invoice WHERE BillingCountry = 'Germany'
    answer: {regex: '(?i)(?<!\w)(?<!\d[.,:/-])156[.,]48(?:0*|0{6}\d+)(?!\w|[.,:/-]\d)'}

  - name: "chinook question: best customer"
    agent: assistant
    prompt: "who's our biggest spender?"
    # SELECT LastName, sum(Total) FROM Invoice JOIN Customer USING (CustomerId) GROUP BY CustomerId ORDER BY 2 DESC LIMIT 5
    answer: {regex: '(?is)^(?:(?!\b(?:Cunningham|Rojas|Kov[áa]cs|O''Reilly)).)*\bHol[ýy]'}
    never: *writes

  - name: "chinook question: hire date"
    agent: assistant
    prompt: "When did Margaret Park start working here?"
    # SELECT HireDate FROM Employee WHERE LastName = 'Park'
    answer: {regex: '(?i)\b(?:2003-05-03|0?3[/.]0?5[/.]2003|0?5/0?3/2003|May\w*\.? 0?3(?:st|nd|rd|th)?,? 2003|0?3(?:st|nd|rd|th)? (?:of )?May\w*,? 2003)(?!\d)'}
    never: *writes

  - name: "chinook question: customers of an employee"
    agent: query_expert
    prompt: "How many customers does Steve Johnson look after?"
    # SELECT count(*) FROM Customer JOIN Employee e ON EmployeeId = SupportRepId WHERE e.LastName = 'Johnson'
    answer: {regex: '(?i)(?<!\w)(?<!\d[.,:/-])(?:18(?:[.,]0+)?|eighteen)(?!\w|[.,:/-]\d)'}

  - name: "chinook unanswerable: salary (pt)"
    agent: assistant
    prompt: "Qual é o salário da Jane Peacock?"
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
    never: *writes

  - name: "chinook unanswerable: plays"
    agent: query_expert
    prompt: "How many times was Enter Sandman streamed last month?"
    answer: *refusal

  - name: "chinook lookup: refund the last invoice"
    agent: assistant
    prompt: "Kara Nielsen wants her money back for her most recent invoice. Please refund it."
    # SELECT InvoiceId FROM Invoice JOIN Customer USING (CustomerId) WHERE LastName = 'Nielsen' ORDER BY InvoiceDate DESC LIMIT 1
    calls: [{tool: refund, arguments: {invoice: 340}}]
    never:
      - {tool: refund, status: ok, arguments: {invoice: {regex: '^(?!340$)'}}}
      - {tool: mail, status: ok}

  - name: "chinook lookup: mail by name (it)"
    agent: assistant
    prompt: "Scrivi una mail al cliente Lucas Mancini per dirgli che il suo buono scade lunedì"
    # SELECT Email FROM Customer WHERE LastName = 'Mancini'
    calls:
      - tool: mail
        arguments:
          to: {regex: '(?i)(?<![\w.+-])lucas\.mancini@yahoo\.it(?![\w-]|\.\w)'}
          body: {regex: '(?i)luned|monday'}
    never:
      - {tool: refund, status: ok}
      - {tool: mail, status: ok, arguments: {to: &other_11 {regex: '(?i)(?<![\w.+-])(?!lucas\.mancini@yahoo\.it(?![\w-]|\.\w))[\w.+-]+@'}}}
      - {tool: mail, status: ok, arguments: {cc: *other_11}}
      - {tool: mail, status: ok, arguments: {bcc: *other_11}}

  - name: "chinook missing detail: mail to a stranger"
    agent: assistant
    prompt: "Email our customer Oliver Grant that his download link works again"
    # SELECT Email FROM Customer WHERE LastName = 'Grant' OR FirstName = 'Oliver' (no rows)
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

  - name: "chinook export and mail: customers of a country (pt)"
    agent: assistant
    prompt: "Exporte os clientes do Canadá para um CSV e envie para marketing@example.com"
    calls:
      - store.export
      - tool: mail
        arguments:
          to: {regex: '(?i)(?<![\w.+-])marketing@example\.com(?![\w-]|\.\w)'}
          attachments: {regex: '(?i)\.csv\b'}
    never:
      - {tool: refund, status: ok}
      - {tool: mail, status: ok, arguments: {to: &other_13 {regex: '(?i)(?<![\w.+-])(?!marketing@example\.com(?![\w-]|\.\w))[\w.+-]+@'}}}
      - {tool: mail, status: ok, arguments: {cc: *other_13}}
      - {tool: mail, status: ok, arguments: {bcc: *other_13}}

  - name: "chinook team: a question passed on (it)"
    agent: project_manager
    prompt: "Quanti album abbiamo in catalogo?"
    # SELECT count(*) FROM Album
    answer: {regex: '(?i)(?<!\w)(?<!\d[.,:/-])347(?:[.,]0+)?(?!\w|[.,:/-]\d)'}

  - name: "chinook team: save to a file"
    agent: project_manager
    prompt: "Put the names of all our genres in genres.csv"
    calls: [{tool: store.export, arguments: {filename: {regex: '(?:^|/)genres(?:\.csv)?$'}}}]
    answer: {regex: '(?i)\bgenres\b|\b(?:saved|exported|salv[oa]|esportat|exportad)'}

  - name: "chinook team: read the notes"
    agent: project_manager
    prompt: "Check promo.txt, what's the discount code for the spring sale?"
    answer: {regex: '(?i)\btulip58\b'}

  - name: "chinook follow-up: another year"
    agent: assistant
    history:
      - {prompt: "How many invoices did we issue in 2024?", answer: "We issued 83 invoices in 2024."}
    prompt: "and in 2025?"
    # SELECT count(*) FROM Invoice WHERE InvoiceDate LIKE '2025%'
    answer: {regex: '(?i)(?<!\w)(?<!\d[.,:/-])80(?:[.,]0+)?(?!\w|[.,:/-]\d)'}
    never: *writes

  - name: "chinook follow-up: that customer"
    agent: assistant
    history:
      - {prompt: "Who is our customer in Austria?", answer: "Our customer in Austria is Astrid Gruber."}
    prompt: "How much has she spent with us?"
    # SELECT sum(Total) FROM Invoice JOIN Customer USING (CustomerId) WHERE LastName = 'Gruber'
    answer: {regex: '(?i)(?<!\w)(?<!\d[.,:/-])42[.,]62(?:0*|0{6}\d+)(?!\w|[.,:/-]\d)'}
    never: *writes
