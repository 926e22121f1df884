"""Taking people out of a deployed model: the ledger, the lifecycle's rules, and receipts."""
