# A whole copy of the model on each GPU:
#   accelerate launch --config_file configs/accelerate/ddp.yaml --num_processes 8 train/sft.py CONFIG
compute_environment: LOCAL_MACHINE
distributed_type: MULTI_GPU
num_machines: 1
num_processes: 2
mixed_precision: "no"  # the recipe's `precision` decides
