# What `rag` and `testgen` ask. A criterion is its name, and then its levels from 0 up.
# Judges are trained on `evidence` and `supported`, so those bytes never change.
en:
  evidence: "Sources:\n{passages}\n\nQuestion: {question}"
  criteria:
    supported: [Support by the sources, The sources do not back all of it., The sources back all of it.]
    needed: [Need for the sentence, It is not needed to answer the question., It is needed to answer the question.]
    useful: [Use of the passage, It does not help to reach the reference answer., It helps to reach the reference answer.]
    relevant: [Addressing the question, It evades the question or is about something else., It addresses part of the question., It addresses the question directly.]
    clarity: [Clarity of the text, It cannot be understood alone., Parts are unclear., It is clear without anything else.]
    depth: [Depth of the text, It states nothing that could be asked about., It states a few plain facts., It explains something in detail.]
    structure: [Structure of the text, "It is debris: menus, links or fragments.", It is loosely ordered., It is well ordered.]
    focus: [Focus of the text, It has no one subject., It wanders., It keeps to one subject.]
    askable: [A usable question, "It is no question, or only someone who sees the text could understand it.", "It is clear by itself, and the text answers it."]
    adds: [What the new question adds, It asks the same in the same way., "It differs in the thinking, the conditions, the sources or the manner that it takes."]
  passage: Judge this passage from a document.
  prompts:
    claims: "Text:\n{text}\n\nSentence:\n{sentence}\n\nList the separate facts that this sentence states, one on each line. Put names in place of pronouns. Add nothing."
    seed: "Text:\n{text}\n\nWrite one short question about \"{phrase}\" that this text answers. Do not mention the text. Reply with the question only."
    rewrite: "Text:\n{text}\n\nQuestion: {question}\n\nRewrite the question so that it is clear to someone who has not seen the text, and the text answers it. Reply with the question only."
    reasoning: "Text:\n{text}\n\nQuestion: {question}\n\nRewrite the question so that answering it takes a step of reasoning over the text. Reply with the question only."
    conditional: "Text:\n{text}\n\nQuestion: {question}\n\nRewrite the question with a condition or a situation that the answer depends on. The text must still answer it. Reply with the question only."
    multi_context: "Texts:\n{text}\n\nQuestion: {question}\n\nRewrite the question so that answering it takes facts from both texts. Reply with the question only."
    conversational: "Question: {question}\n\nRewrite it as someone would casually ask it in a chat, keeping its meaning. Reply with the question only."
    answer: "Text:\n{text}\n\nQuestion: {question}\n\nAnswer in one to three sentences, from the text alone."
ru:
  evidence: "Источники:\n{passages}\n\nВопрос: {question}"
  criteria:
    supported: [Подтверждение источниками, Источники подтверждают не всё., Источники подтверждают всё.]
    needed: [Нужность предложения, Для ответа на вопрос оно не нужно., Оно нужно для ответа на вопрос.]
    useful: [Польза отрывка, Он не помогает прийти к эталонному ответу., Он помогает прийти к эталонному ответу.]
    relevant: [Соответствие вопросу, Ответ уклончив или говорит о другом., Ответ затрагивает часть вопроса., Ответ прямо отвечает на вопрос.]
    clarity: [Ясность текста, Сам по себе текст непонятен., Отдельные места неясны., Текст понятен без пояснений.]
    depth: [Глубина текста, Спросить в нём не о чем., В нём несколько простых фактов., Он что-то подробно объясняет.]
    structure: [Структура текста, "Это обрывки: меню, ссылки или куски фраз.", Порядок изложения рыхлый., Изложение стройное.]
    focus: [Цельность текста, Единой темы нет., Текст отклоняется от темы., Текст держится одной темы.]
    askable: [Годность вопроса, "Это не вопрос, или его поймёт лишь тот, кто видит текст.", "Вопрос понятен сам по себе, и текст на него отвечает."]
    adds: [Что добавляет новый вопрос, Он спрашивает то же и так же., "Он требует иного рассуждения, условий или источников либо задан в иной манере."]
  passage: Оцени этот отрывок из документа.
  prompts:
    claims: "Текст:\n{text}\n\nПредложение:\n{sentence}\n\nПеречисли отдельные факты из этого предложения, по одному в строке. Замени местоимения именами или названиями. Ничего не добавляй."
    seed: "Текст:\n{text}\n\nСоставь по-русски один короткий вопрос на тему «{phrase}», на который отвечает этот текст. Не упоминай сам текст. Напиши только вопрос."
    rewrite: "Текст:\n{text}\n\nВопрос: {question}\n\nПерепиши вопрос так, чтобы он был понятен тому, кто не видел текста, и чтобы текст на него отвечал. Напиши только вопрос."
    reasoning: "Текст:\n{text}\n\nВопрос: {question}\n\nПерепиши вопрос так, чтобы для ответа пришлось сделать вывод из текста. Напиши только вопрос."
    conditional: "Текст:\n{text}\n\nВопрос: {question}\n\nДобавь в вопрос условие или ситуацию, от которых зависит ответ. Текст должен по-прежнему на него отвечать. Напиши только вопрос."
    multi_context: "Тексты:\n{text}\n\nВопрос: {question}\n\nПерепиши вопрос так, чтобы для ответа понадобились сведения из обоих текстов. Напиши только вопрос."
    conversational: "Вопрос: {question}\n\nПерепиши его так, как спросили бы в обычной переписке, сохранив смысл. Напиши только вопрос."
    answer: "Текст:\n{text}\n\nВопрос: {question}\n\nОтветь по-русски не более чем тремя предложениями, опираясь только на текст."
