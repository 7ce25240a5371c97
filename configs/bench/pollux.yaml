# The out-of-domain table of Pollux-4B-Judge. Serve a model, and run its row:
#   judgeforge bench configs/bench/pollux.yaml --only Pollux-4B-Judge url=http://localhost:8000/v1
# Finished rows are kept. `model` is the name that the server knows.
ratings: ai-forever/POLLUX
out: runs/bench-pollux
reference: Pollux-4B-Judge

task_types:
  - ИИ как персонаж (бытовая ситуация)
  - ИИ как персонаж (экспертная ситуация)
  - Прикладной брейншторминг
  - Дать рекомендации
  - Написать художественный текст
  - Стайл-трансфер
  - Придумать вопрос к тексту
  - Изменить код

notes:
  - >-
    The split is a reconstruction: the task types that POLLUX's authors held out in their earlier
    work. Their own split and metric code are not public, so measured and published figures are
    not of the same rows.
  - >-
    Published figures are the authors', of May 2026 (habr.com/ru/articles/1036650). Their macro-F1
    differs by a third between judges that are otherwise level, so it supports no claim by itself.

judges:
  - name: Pollux-4B-Judge
    model: ai-forever/Pollux-4B-Judge
    published: {rmse: 0.568, macro_f1: 0.705, spearman: 0.744}
  - name: Pollux-7B-Judge-Base
    model: ai-forever/pollux-judge-7b
    published: {rmse: 0.703, macro_f1: 0.406, spearman: 0.572}
  - name: Pollux-32B-Judge-Base
    model: ai-forever/pollux-judge-32b
    published: {rmse: 0.700, macro_f1: 0.546, spearman: 0.578}
  - name: Qwen3.5-4B
    model: Qwen/Qwen3.5-4B
    max_new_tokens: 8192
    published: {rmse: 0.722, macro_f1: 0.436, spearman: 0.582}
  - name: Qwen3.5-35B-A3B
    model: Qwen/Qwen3.5-35B-A3B
    max_new_tokens: 8192
    published: {rmse: 0.620, macro_f1: 0.473, spearman: 0.664}
  - name: Qwen3.5-122B-A10B
    model: Qwen/Qwen3.5-122B-A10B
    max_new_tokens: 8192
    published: {rmse: 0.613, macro_f1: 0.475, spearman: 0.669}
  - name: gpt-oss-120b
    model: openai/gpt-oss-120b
    max_new_tokens: 8192
    published: {rmse: 0.654, macro_f1: 0.462, spearman: 0.635}
  - name: Minimax-M2.5
    model: MiniMaxAI/MiniMax-M2.5
    max_new_tokens: 8192
    published: {rmse: 0.651, macro_f1: 0.617, spearman: 0.635}
  - name: Qwen3.5-397B-A17B
    model: Qwen/Qwen3.5-397B-A17B
    max_new_tokens: 8192
    published: {rmse: 0.600, macro_f1: 0.481, spearman: 0.684}
  - name: Kimi-K2.5
    model: moonshotai/Kimi-K2.5
    max_new_tokens: 8192
    published: {rmse: 0.612, macro_f1: 0.478, spearman: 0.673}
  - name: GLM-4.7
    model: zai-org/GLM-4.7
    max_new_tokens: 8192
    published: {rmse: 0.626, macro_f1: 0.479, spearman: 0.678}
  - name: Gemma4-31b
    model: google/gemma-4-31B-it
    max_new_tokens: 8192
    published: {rmse: 0.632, macro_f1: 0.479, spearman: 0.680}
  # Your own judge, trained by configs/pollux_4b.yaml:
  # - name: ours
  #   judge: runs/pollux-4b/grpo
