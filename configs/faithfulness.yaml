# A judge for `judgeforge rag`, from the ratings that data_prep/prepare_faithfulness.py writes.
ratings: faithfulness.jsonl
model: Qwen/Qwen3-4B
out: runs/faithfulness

prepare:
  group_by: user_input

sft:
  epochs: 2

grpo: null

eval:
  modes: [fast]
  with_base: true
