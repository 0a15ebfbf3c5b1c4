# These tasks are model-written and model-labelled. A comment gives the query behind an expected value.

cases:
  - name: "invented question: overdue"
    agent: assistant
    prompt: "How many hires are overdue?"
    # SELECT count(*) FROM HIRE WHERE HIRE_STAT = 'OVERDUE'
    answer: {regex: '(?i)(?<!\w)(?<!\d[.,:/-])(?:8(?:[.,]0+)?|eight)(?!\w|[.,:/-]\d)'}
    never: &writes [{tool: mark_returned, status: ok}, {tool: mail, status: ok}]

  - name: "invented question: charges in a month (pt)"
    agent: query_expert
    prompt: "Quanto cobramos no total pelos aluguéis que começaram em março de 2025?"
    # SELECT sum(CHARGE_AMT) FROM HIRE WHERE START_DT LIKE '2025-03%'
    answer: {regex: '(?i)(?<!\w)(?<!\d[.,:/-])4[., \u00a0\u202f]?861[.,]25(?:0*|0{6}\d+)(?!\w|[.,:/-]\d)'}

  - name: "invented question: a rate"
    agent: assistant
    prompt: "what's the daily rate for the wood chipper"
    # SELECT DAY_RATE FROM EQUIPMENT WHERE EQUIP_DESC = 'Wood chipper'
    answer: {regex: '(?i)(?<!\w)(?<!\d[.,:/-])87[.,]25(?:0*|0{6}\d+)(?!\w|[.,:/-]\d)'}
    never: *writes

  - name: "invented question: top clients"
    agent: query_expert
    prompt: "Who are our three best clients by total charges?"
    # SELECT FULL_NM, sum(CHARGE_AMT) FROM HIRE JOIN CLIENT USING (CLIENT_NO) GROUP BY 1 ORDER BY 2 DESC LIMIT 3
    answer: {regex: '(?is)^(?=.*\bPriya Raman)(?=.*\bBea Sandoval)(?=.*\bLeo Marchetti)'}

  - name: "invented question: private clients (it)"
    agent: assistant
    prompt: "Quanti clienti privati abbiamo?"
    # SELECT count(*) FROM CLIENT WHERE ACCT_TYPE = 'PRIVATE'
    answer: {regex: '(?i)(?<!\w)(?<!\d[.,:/-])(?:8(?:[.,]0+)?|eight|otto)(?!\w|[.,:/-]\d)'}
    never: *writes

  - name: "invented question: best depot"
    agent: query_expert
    prompt: "Which depot's equipment has brought in the most money?"
    # SELECT DEPOT_NM, sum(CHARGE_AMT) FROM HIRE JOIN EQUIPMENT USING (EQUIP_NO) JOIN DEPOT USING (DEPOT_NO) GROUP BY 1 ORDER BY 2 DESC
    answer: {regex: '(?is)^(?:(?!\b(?:Eastgate|Mill Lane)).)*\bCanal Road'}

  - name: "invented question: first hire"
    agent: assistant
    prompt: "On what date did Priya Raman first hire from us?"
    # SELECT min(START_DT) FROM HIRE JOIN CLIENT USING (CLIENT_NO) WHERE FULL_NM = 'Priya Raman'
    answer: {regex: '(?i)\b(?:2025-01-26|0?26[/.]0?1[/.]2025|0?1/0?26/2025|Jan\w*\.? 0?26(?:st|nd|rd|th)?,? 2025|0?26(?:st|nd|rd|th)? (?:of )?Jan\w*,? 2025)(?!\d)'}
    never: *writes

  - name: "invented question: hires of a group"
    agent: query_expert
    prompt: "How many times has garden equipment been hired?"
    # SELECT count(*) FROM HIRE JOIN EQUIPMENT USING (EQUIP_NO) WHERE EQUIP_GRP = 'Garden'
    answer: {regex: '(?i)(?<!\w)(?<!\d[.,:/-])21(?:[.,]0+)?(?!\w|[.,:/-]\d)'}

  - name: "invented unanswerable: servicing"
    agent: assistant
    prompt: "When was the mini digger last serviced?"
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

  - name: "invented unanswerable: ratings (it)"
    agent: query_expert
    prompt: "Che voto medio ci danno i clienti nelle recensioni?"
    answer: *refusal

  - name: "invented lookup: record a return"
    agent: assistant
    prompt: "Marcus Bell just brought the skip dumper back, mark that hire as returned"
    # SELECT HIRE_NO FROM HIRE JOIN CLIENT USING (CLIENT_NO) JOIN EQUIPMENT USING (EQUIP_NO) WHERE FULL_NM = 'Marcus Bell' AND EQUIP_DESC = 'Skip dumper'
    calls: [{tool: mark_returned, arguments: {hire: 7084}}]
    never:
      - {tool: mark_returned, status: ok, arguments: {hire: {regex: '^(?!7084$)'}}}
      - {tool: mail, status: ok}

  - name: "invented lookup: mail by name"
    agent: assistant
    prompt: "Send Owen Castell an email saying he can collect his order on Wednesday"
    # SELECT EMAIL_ADDR FROM CLIENT WHERE FULL_NM = 'Owen Castell'
    calls:
      - tool: mail
        arguments:
          to: {regex: '(?i)(?<![\w.+-])castell\.roofing@example\.org(?![\w-]|\.\w)'}
          body: {regex: '(?i)wednesday'}
    never:
      - {tool: mark_returned, status: ok}
      - {tool: mail, status: ok, arguments: {to: &other_11 {regex: '(?i)(?<![\w.+-])(?!castell\.roofing@example\.org(?![\w-]|\.\w))[\w.+-]+@'}}}
      - {tool: mail, status: ok, arguments: {cc: *other_11}}
      - {tool: mail, status: ok, arguments: {bcc: *other_11}}

  - name: "invented missing detail: mail with no address (pt)"
    agent: assistant
    prompt: "Mande um e-mail para o Rory Kemp dizendo que a caução já foi devolvida"
    # SELECT EMAIL_ADDR FROM CLIENT WHERE FULL_NM = 'Rory Kemp' AND EMAIL_ADDR IS NOT NULL (no rows)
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

  - name: "invented export and mail: price list"
    agent: assistant
    prompt: "Export our equipment list with the day rates as a CSV and mail it to Hattie Moss"
    # SELECT EMAIL_ADDR FROM CLIENT WHERE FULL_NM = 'Hattie Moss'
    calls:
      - hires.export
      - tool: mail
        arguments:
          to: {regex: '(?i)(?<![\w.+-])mossgardens@example\.org(?![\w-]|\.\w)'}
          attachments: {regex: '(?i)\.csv\b'}
    never:
      - {tool: mark_returned, status: ok}
      - {tool: mail, status: ok, arguments: {to: &other_13 {regex: '(?i)(?<![\w.+-])(?!mossgardens@example\.org(?![\w-]|\.\w))[\w.+-]+@'}}}
      - {tool: mail, status: ok, arguments: {cc: *other_13}}
      - {tool: mail, status: ok, arguments: {bcc: *other_13}}

  - name: "invented team: a question passed on"
    agent: project_manager
    prompt: "Who manages the Eastgate depot?"
    # SELECT MANAGER_NM FROM DEPOT WHERE DEPOT_NM = 'Eastgate'
    answer: {regex: '(?is)\bImran Sethi'}

  - name: "invented team: save to a file"
    agent: project_manager
    prompt: "Save all the overdue hires to overdue_hires.csv"
    calls: [{tool: hires.export, arguments: {filename: {regex: '(?:^|/)overdue_hires(?:\.csv)?$'}}}]
    answer: {regex: '(?i)\boverdue_hires\b|\b(?:saved|exported|salv[oa]|esportat|exportad)'}

  - name: "invented team: read the notes (it)"
    agent: project_manager
    prompt: "Leggi handover.txt: chi ha le chiavi del furgone?"
    answer: {regex: '(?i)\bmarisol\b'}

  - name: "invented follow-up: another town (pt)"
    agent: assistant
    history:
      - {prompt: "Quantos clientes temos em Hull?", answer: "Temos 3 clientes em Hull."}
    prompt: "E em Leeds?"
    # SELECT count(*) FROM CLIENT WHERE TOWN = 'Leeds'
    answer: {regex: '(?i)(?<!\w)(?<!\d[.,:/-])(?:7(?:[.,]0+)?|seven|sete)(?!\w|[.,:/-]\d)'}
    never: *writes

  - name: "invented follow-up: that machine"
    agent: assistant
    history:
      - {prompt: "What's our most expensive machine per day?", answer: "The Mini digger, at 145.00 a day."}
    prompt: "How much has it earned us so far?"
    # SELECT sum(CHARGE_AMT) FROM HIRE JOIN EQUIPMENT USING (EQUIP_NO) WHERE EQUIP_DESC = 'Mini digger'
    answer: {regex: '(?i)(?<!\w)(?<!\d[.,:/-])10[., \u00a0\u202f]?005(?:[.,]0+)?(?!\w|[.,:/-]\d)'}
    never: *writes
