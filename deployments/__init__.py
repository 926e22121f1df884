"""The servers, the workers and the deployments that flows run on."""
