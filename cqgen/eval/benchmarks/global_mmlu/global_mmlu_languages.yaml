# Model-written. The groups follow the Global-MMLU paper (arXiv 2412.03304) as a model recalls it, and were not
# checked against its table. A file's own `resource` and `translation` columns take their place.
resource:
  high: [ar, cs, de, en, es, fa, fr, hi, it, ja, nl, pl, pt, ru, sv, tr, vi, zh]
  mid: [bn, el, fil, he, id, ko, lt, ms, ro, sr, uk]
  low: [am, ha, ig, ky, mg, ne, ny, si, sn, so, sw, te, yo]
translation:
  original: [en]
  human: [ar, bn, de, es, fr, hi, id, it, ja, ko, pt, sw, yo, zh]
  partly human: [am, cs, fa, ms, ro, ru, si, te, tr, uk, vi]
  machine: [el, fil, ha, he, ig, ky, lt, mg, ne, nl, ny, pl, sn, so, sr, sv]
# No native speaker has read these.
instructions:
  ar: أجب عن سؤال الاختيار من متعدد بحرف الخيار الصحيح (A أو B أو C أو D).
  bn: সঠিক বিকল্পের অক্ষর (A, B, C বা D) দিয়ে বহুনির্বাচনী প্রশ্নের উত্তর দিন।
  de: Beantworte die Multiple-Choice-Frage mit dem Buchstaben der richtigen Option (A, B, C oder D).
  en: Answer the multiple-choice question with the letter of the correct option (A, B, C or D).
  es: Responde a la pregunta de opción múltiple con la letra de la opción correcta (A, B, C o D).
  fr: Répondez à la question à choix multiple par la lettre de la bonne option (A, B, C ou D).
  hi: बहुविकल्पीय प्रश्न का उत्तर सही विकल्प के अक्षर (A, B, C या D) से दें।
  id: Jawab soal pilihan ganda ini dengan huruf pilihan yang benar (A, B, C, atau D).
  it: Rispondi alla domanda a scelta multipla con la lettera dell'opzione corretta (A, B, C o D).
  ja: 次の選択問題に、正しい選択肢の記号（A、B、C、D のいずれか）で答えてください。
  ko: 다음 객관식 문제에 올바른 선택지의 기호(A, B, C, D 중 하나)로 답하세요.
  pt: Responda à pergunta de múltipla escolha com a letra da opção correta (A, B, C ou D).
  sw: Jibu swali la kuchagua kwa herufi ya chaguo sahihi (A, B, C au D).
  yo: Dáhùn ìbéèrè yìí pẹ̀lú lẹ́tà àṣàyàn tí ó tọ̀nà (A, B, C tàbí D).
  zh: 请用正确选项的字母（A、B、C 或 D）回答单项选择题。
