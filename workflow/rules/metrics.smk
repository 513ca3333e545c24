rule measure:
    """Each run's metrics, in float64."""
    input:
        create_input_function("measure"),
    output:
        touch("store/jobs/measure/{job}.done"),
    threads: 1
    resources:
        mem_mb=3000,
        runtime=60,
        gpu=0,
    params:
        file=get_job_file,
    shell:
        WORKER_COMMAND


rule summarize:
    """The table of runs, the statistics and the verdicts."""
    input:
        create_input_function("summarize"),
    output:
        touch("store/jobs/summarize/{job}.done"),
    threads: 1
    resources:
        mem_mb=3000,
        runtime=30,
        gpu=0,
    params:
        file=get_job_file,
    shell:
        WORKER_COMMAND
