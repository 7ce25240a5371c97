# What `rag` and `testgen` write around users' text.
# Judges are trained on `evidence`, so its bytes never change.
en:
  evidence: "Sources:\n{passages}\n\nQuestion: {question}"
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
