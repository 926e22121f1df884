# A service with no data and no model. examples/pipeline_flow.py is the job that goes with it.
name: churn
pipeline:
  identity: customer
  models: []  # the address of every model that you use or keep today
deadline_days: 30
