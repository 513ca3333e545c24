rule baseline:
    """Classical solutions, and the minimizers of the PINN loss."""
    input:
        create_input_function("baseline"),
    output:
        touch("store/jobs/baseline/{job}.done"),
    threads: 1
    resources:
        mem_mb=2000,
        runtime=60,
        gpu=0,
    params:
        file=get_job_file,
    shell:
        WORKER_COMMAND
