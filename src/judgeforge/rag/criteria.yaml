# What `rag` and `testgen` ask a judge: each criterion's name, and then its levels from 0 up.
# Judges are trained on `supported`, so its bytes never change.
supported:
  en: [Support by the sources, The sources do not back all of it., The sources back all of it.]
  ru: [Подтверждение источниками, Источники подтверждают не всё., Источники подтверждают всё.]
needed:
  en: [Need for the sentence, It is not needed to answer the question., It is needed to answer the question.]
  ru: [Нужность предложения, Для ответа на вопрос оно не нужно., Оно нужно для ответа на вопрос.]
useful:
  en: [Use of the passage, It does not help to reach the reference answer., It helps to reach the reference answer.]
  ru: [Польза отрывка, Он не помогает прийти к эталонному ответу., Он помогает прийти к эталонному ответу.]
relevant:
  en: [Addressing the question, It evades the question or is about something else., It addresses part of the question., It addresses the question directly.]
  ru: [Соответствие вопросу, Ответ уклончив или говорит о другом., Ответ затрагивает часть вопроса., Ответ прямо отвечает на вопрос.]
clarity:
  en: [Clarity of the text, It cannot be understood alone., Parts are unclear., It is clear without anything else.]
  ru: [Ясность текста, Сам по себе текст непонятен., Отдельные места неясны., Текст понятен без пояснений.]
depth:
  en: [Depth of the text, It states nothing that could be asked about., It states a few plain facts., It explains something in detail.]
  ru: [Глубина текста, Спросить в нём не о чем., В нём несколько простых фактов., Он что-то подробно объясняет.]
structure:
  en: [Structure of the text, "It is debris: menus, links or fragments.", It is loosely ordered., It is well ordered.]
  ru: [Структура текста, "Это обрывки: меню, ссылки или куски фраз.", Порядок изложения рыхлый., Изложение стройное.]
focus:
  en: [Focus of the text, It has no one subject., It wanders., It keeps to one subject.]
  ru: [Цельность текста, Единой темы нет., Текст отклоняется от темы., Текст держится одной темы.]
askable:
  en: [A usable question, "It is no question, or only someone who sees the text could understand it.", "It is clear by itself, and the text answers it."]
  ru: [Годность вопроса, "Это не вопрос, или его поймёт лишь тот, кто видит текст.", "Вопрос понятен сам по себе, и текст на него отвечает."]
adds:
  en: [What the new question adds, It asks the same in the same way., "It differs in the thinking, the conditions, the sources or the manner that it takes."]
  ru: [Что добавляет новый вопрос, Он спрашивает то же и так же., "Он требует иного рассуждения, условий или источников либо задан в иной манере."]
