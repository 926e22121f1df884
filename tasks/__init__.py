"""One cached task per stage. Only `cached` imports Prefect; worker processes run the rest without it."""
