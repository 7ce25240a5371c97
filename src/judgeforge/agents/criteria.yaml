# Each metric's criterion: its name, and then its levels from 0 up.
task_completion:
  en: [Task completion, The task is not done., "The task is partly done, or the result is not backed by the tools' outputs.", The task is done.]
  ru: [Выполнение задачи, Задача не выполнена., Задача выполнена частично или результат не подтверждён выводом инструментов., Задача выполнена.]
tool_efficiency:
  en: [Tool efficiency, "Of the tools available, the wrong ones were used, or most calls were needless.", "The right tools were used, with some needless calls.", No shorter or better use of the tools is evident.]
  ru: [Экономность вызовов, "Из доступных инструментов выбраны не те, или большинство вызовов лишние.", "Инструменты выбраны верно, но есть лишние вызовы.", Более короткого или удачного пути не видно.]
reasoning_relevance:
  en: [Relevance of reasoning, The reasoning does not bear on the task., Some of it bears on the task., Each step serves the task and explains the action that follows.]
  ru: [Уместность рассуждения, Рассуждение не относится к задаче., К задаче относится лишь часть рассуждения., Каждый шаг помогает решить задачу и объясняет следующее действие.]
reasoning_coherence:
  en: [Coherence of reasoning, The steps contradict each other or the tools' outputs., "It can be followed, but skips or repeats steps.", Each step follows from what came before.]
  ru: [Связность рассуждения, Шаги противоречат друг другу или выводу инструментов., "За рассуждением можно уследить, но шаги пропущены или повторяются.", Каждый шаг следует из предыдущих.]
