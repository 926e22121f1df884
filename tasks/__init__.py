"""One Prefect task for each stage. The stages themselves run in worker processes, without Prefect."""
