settings:
  limits:
    crm: { rate: 5/s, concurrency: 10 }  # what the CRM allows us, over all customers
