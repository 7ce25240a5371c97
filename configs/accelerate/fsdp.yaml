# The frozen layers are spread over the GPUs, which leaves room for longer rows:
#   accelerate launch --config_file configs/accelerate/fsdp.yaml --num_processes 8 train/sft.py CONFIG
compute_environment: LOCAL_MACHINE
distributed_type: FSDP
num_machines: 1
num_processes: 2
mixed_precision: "no"  # the recipe's `precision` decides
fsdp_config:
  fsdp_version: 2
  fsdp_cpu_ram_efficient_loading: false
