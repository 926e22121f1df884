"""One cached task per stage. The steps themselves run in worker processes, without Prefect."""
