# Qwen3-4B on POLLUX, on one GPU. The memory plan is 16 GB for sft, and 24 GB for grpo with vLLM.
ratings: ai-forever/POLLUX
model: Qwen/Qwen3-4B
out: runs/pollux-4b

prepare:
  template: pollux
  # The task types that POLLUX's authors held out in their earlier work. The 4B judge's own
  # split is not public, so this is a reconstruction.
  holdout_tasks:
    - ИИ как персонаж (бытовая ситуация)
    - ИИ как персонаж (экспертная ситуация)
    - Прикладной брейншторминг
    - Дать рекомендации
    - Написать художественный текст
    - Стайл-трансфер
    - Придумать вопрос к тексту
    - Изменить код
  published_ood_ratings: 50000
  validation_share: 0.04
  test_share: 0.06

sft:
  epochs: 1
  max_length: 4096
  batch_tokens: 16384
  qlora: false  # true holds the base model in 4 bits, and needs the qlora extra

grpo:
  max_steps: 500
  prompts_per_step: 16
  generations: 8
  max_new_tokens: 160
  max_length: 2304

eval:
  modes: [fast, think]
