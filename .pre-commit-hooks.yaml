- id: tflops-check
  name: tflops check
  description: Check TensorFlow Lite models against the budgets in tflops.toml or pyproject.toml.
  entry: tflops check --tracked
  language: python
  # The budget file names the models, and they may sit in a file of any type.
  pass_filenames: false
  always_run: true
  stages: [pre-commit, pre-merge-commit, pre-push, manual]
  minimum_pre_commit_version: "3.2.0"
