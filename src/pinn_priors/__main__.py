from pinn_priors.cli import main

main()
