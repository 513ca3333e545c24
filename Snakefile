from pinn_priors.resources import WORKFLOW

workflow.include(str(WORKFLOW), overwrite_default_target=True)
