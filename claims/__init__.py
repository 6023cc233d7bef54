"""The shipped claims, one file a study. From an installed copy: pytest --pyargs steerproof.claims -m decisive"""
