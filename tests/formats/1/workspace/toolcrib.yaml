tools:
  - {name: shop, kind: sql, url: "sqlite:///shop.db"}
  - {name: mail, kind: email, sender: shop@example.com, outbox: outbox}
  - {name: refund, function: billing.refund}
  - {name: charge, function: billing.charge, approval: allow}
agents:
  - {name: clerk, tools: [shop, mail, refund, charge]}
  - {name: manager, tools: [clerk]}
