"""Taking people out of a deployed model: the ledger, releases and their gates, and receipts."""
